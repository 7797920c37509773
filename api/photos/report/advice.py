"""Where more photos would help most: at the gaps and the weakest joints of the view graph."""

import itertools
from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

from slackwater.photos.report.findings import Link, Shot

# About three times what verification accepts. A joint with fewer can bend.
WEAK_MATCHES = 50


class Advice(NamedTuple):
    """Shoot between these two shots, given by index."""

    why: Literal["apart", "unplaced", "unmatched", "weak"]
    """Of `first`: it is in a smaller model; in none; shares no match; or hangs by few matches."""
    first: int
    second: int
    matches: int


def advise(shots: Sequence[Shot], links: Sequence[Link]) -> list[Advice]:
    """Gaps come first. The order of the shots' names is taken for that of their taking."""
    gaps, weak = [], []
    for one, other, matches in _strongest_forest(shots, links):
        second, first = sorted((one, other), key=lambda shot: _rank(shots[shot]))
        if shots[first].model is None:
            gaps.append(Advice("unplaced" if matches else "unmatched", first, second, matches))
        elif shots[first].model != shots[second].model:
            gaps.append(Advice("apart", first, second, matches))
        elif matches < WEAK_MATCHES:
            weak.append(Advice("weak", first, second, matches))
    gaps.sort(key=lambda gap: (gap.why != "apart", gap.first))
    return gaps + sorted(weak, key=lambda joint: joint.matches)


def _strongest_forest(shots: Sequence[Shot], links: Sequence[Link]) -> Iterator[Link]:
    """Kruskal's, within the models first. What no match joins is joined in the order of taking."""
    groups = list(range(len(shots)))

    def group(shot: int) -> int:
        while groups[shot] != shot:
            groups[shot] = groups[groups[shot]]
            shot = groups[shot]
        return shot

    def order(link: Link) -> tuple[int, bool, int]:
        models = shots[link.first].model, shots[link.second].model
        return models.count(None), models[0] != models[1], -link.matches

    mapped = [index for index, shot in enumerate(shots) if shot.is_mapped]
    placed = [index for index in mapped if shots[index].model is not None]
    successive = [Link(*pair, 0) for run in (placed, mapped) for pair in itertools.pairwise(run)]
    for link in sorted([*links, *successive], key=order):
        if (first := group(link.first)) != (second := group(link.second)):
            groups[first] = second
            yield link


def _rank(shot: Shot) -> float:
    return float("inf") if shot.model is None else shot.model
