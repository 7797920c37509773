"""Where more photos would help most: where the view graph breaks apart, and its weakest edges."""

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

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
    unmatched  it is in no model, and has no match with `second`
    weak       only a few matches connect it to the rest of its model
    """
    first: int
    second: int
    matches: int


def advise(rows: Sequence[PhotoRow], edges: Sequence[ViewGraphEdge]) -> list[Advice]:
    """Lists the breaks between models or photos, and then the weak edges within a model.

    Assumes that the photos were taken in the order of `rows`.
    """
    breaks, weak = [], []
    for one, other, matches in _maximum_spanning_tree(rows, edges):
        second, first = sorted((one, other), key=lambda index: _model_rank(rows[index]))
        if rows[first].model is None:
            breaks.append(Advice("unplaced" if matches else "unmatched", first, second, matches))
        elif rows[first].model != rows[second].model:
            breaks.append(Advice("apart", first, second, matches))
        elif matches < WEAK_MATCHES:
            weak.append(Advice("weak", first, second, matches))
    breaks.sort(key=lambda advice: (advice.why != "apart", advice.first))
    return breaks + sorted(weak, key=lambda advice: advice.matches)


def _maximum_spanning_tree(
    rows: Sequence[PhotoRow], edges: Sequence[ViewGraphEdge]
) -> Iterator[ViewGraphEdge]:
    """Kruskal's algorithm, which here prefers edges within a model, and then many matches.

    Photos that are consecutive in `rows` get an extra edge with 0 matches, so that the tree also
    joins components that share no match.
    """
    parents = list(range(len(rows)))

    def root(index: int) -> int:
        while parents[index] != index:
            parents[index] = parents[parents[index]]
            index = parents[index]
        return index

    def order(edge: ViewGraphEdge) -> tuple[int, bool, int]:
        models = rows[edge.first].model, rows[edge.second].model
        return models.count(None), models[0] != models[1], -edge.matches

    usable = [index for index, row in enumerate(rows) if row.reached_mapper]
    registered = [index for index in usable if rows[index].model is not None]
    successive = [*itertools.pairwise(registered), *itertools.pairwise(usable)]
    for edge in sorted([*edges, *(ViewGraphEdge(*pair, 0) for pair in successive)], key=order):
        if (first := root(edge.first)) != (second := root(edge.second)):
            parents[first] = second
            yield edge


def _model_rank(row: PhotoRow) -> float:
    return math.inf if row.model is None else row.model
