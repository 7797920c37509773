"""Where more photos would help most: where the view graph breaks apart, and its weakest edges."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

from slackwater.photos.closest_photos import ClosestPhotos
from slackwater.photos.report.content import PhotoRow, ViewGraphEdge

# An edge with fewer matches is weak: the model can bend there. This is about three times the
# minimum for a verified pair.
WEAK_MATCHES = 50


class Advice(NamedTuple):
    """The advice to take photos between two existing ones, given by their `PhotoRow` indices."""

    why: Literal["apart", "unplaced", "unmatched", "weak"]
    """What is wrong with the photo `first`.

    apart      it is in a smaller model than `second`
    unplaced   it has matches, but is in no model
    unmatched  it is in no model, and has no match with `second`, beside which it was taken
    weak       only a few matches connect it to the rest of its model
    """
    first: int
    second: int | None
    """None if nothing relates the first photo to the others, so that it may show another scene."""
    matches: int


def advise(rows: Sequence[PhotoRow], edges: Sequence[ViewGraphEdge]) -> list[Advice]:
    """Lists the gaps between models, those to single photos, and the weak edges within a model."""
    photos = {at: row.photo for at, row in enumerate(rows) if row.photo and row.reached_mapper}
    closest = ClosestPhotos(photos, edges)
    weak = [
        Advice("weak", max(one, other), min(one, other), matches)
        for one, other, matches in _maximum_spanning_forest(rows, edges)
        if matches < WEAK_MATCHES
    ]
    return [
        *_gaps_between_models(rows, closest),
        *_gaps_to_photos(rows, closest),
        *sorted(weak, key=lambda advice: advice.matches),
    ]


def _gaps_between_models(rows: Sequence[PhotoRow], closest: ClosestPhotos) -> Iterator[Advice]:
    """Links each model to the closest of the larger ones."""
    larger: set[int] = set()
    for model in sorted({row.model for row in rows if row.model is not None}):
        photos = {index for index, row in enumerate(rows) if row.model == model}
        if larger:
            first, second, matches = closest.between(photos, larger) or (min(photos), None, 0)
            yield Advice("apart", first, second, matches)
        larger |= photos


def _gaps_to_photos(rows: Sequence[PhotoRow], closest: ClosestPhotos) -> Iterator[Advice]:
    """Links each left-out photo, or each panorama with no registered view, to a registered one.

    If there is no model, each is linked to an earlier photo instead.
    """
    usable = {index for index, row in enumerate(rows) if row.reached_mapper}
    registered = {index for index in usable if rows[index].model is not None}
    shots: dict[str, set[int]] = defaultdict(set)
    for index in sorted(usable):
        shots[rows[index].shot].add(index)
    earlier: set[int] = set()
    for views in shots.values():
        # Neither more work nor a refusal's cause calls for a photo at one certain place.
        is_settled = not any(rows[v].may_be_placed or rows[v].is_in_refused_model for v in views)
        if is_settled and views.isdisjoint(registered) and (targets := registered or earlier):
            link = closest.between(views, targets)
            first, second, matches = link or (min(views), None, 0)
            yield Advice("unplaced" if matches else "unmatched", first, second, matches)
        earlier |= views


def _maximum_spanning_forest(
    rows: Sequence[PhotoRow], edges: Sequence[ViewGraphEdge]
) -> Iterator[ViewGraphEdge]:
    """Kruskal's algorithm on the edges within models. A panorama's views count as one node."""
    parents = {row.shot: row.shot for row in rows}

    def root(shot: str) -> str:
        while parents[shot] != shot:
            parents[shot] = parents[parents[shot]]
            shot = parents[shot]
        return shot

    for edge in sorted(edges, key=lambda edge: -edge.matches):
        one, other = rows[edge.first], rows[edge.second]
        is_within_model = one.model is not None and one.model == other.model
        if is_within_model and (first := root(one.shot)) != (second := root(other.shot)):
            parents[first] = second
            yield edge
