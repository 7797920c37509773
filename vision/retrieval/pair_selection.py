"""Chooses pairs in a large set, by the index's evidence, capture order and GPS.

Each rule takes the best under an order of pairs that no third photo changes. So new photos can
displace a pair of old ones, but never bring one in: it would have to be matched.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from slackwater.vision.retrieval.graph import NO_EDGE, best_edges, spanning_forests
from slackwater.vision.retrieval.shots import ScanSetFilter, Shot, may_pair

SPANNING_TREES = 3  # two false links do not cut the view graph


class Rules(NamedTuple):
    """As the parameters of `GeneratePairs`."""

    top_k: int
    minimum_evidence_count: int
    neighbours: int
    scanset_filter: ScanSetFilter


def choose_pairs(
    shots: Sequence[Shot], evidence: NDArray[np.int32], rules: Rules
) -> list[tuple[int, int]]:
    """Gives indices, the lower first. `shots` are in capture order, and `evidence` is (n, n)."""
    allowed = _allowed(shots, rules.scanset_filter)
    scores = np.where(allowed, evidence, np.int32(NO_EDGE))
    chosen = best_edges(scores, rules.top_k) & (evidence >= rules.minimum_evidence_count)
    chosen |= spanning_forests(scores, SPANNING_TREES)
    chosen |= best_edges(_nearness(shots, allowed), rules.neighbours)
    for photo, row in enumerate(chosen):
        row[photo + 1 : photo + 1 + rules.neighbours] = True
    return [(one, other) for one, other in np.argwhere(np.triu(chosen & allowed, 1)).tolist()]


def _allowed(shots: Sequence[Shot], scanset_filter: ScanSetFilter) -> NDArray[np.bool_]:
    names, sets = np.unique([shot.scan_set for shot in shots], return_inverse=True)
    table = np.array([[may_pair(scanset_filter, one, other) for other in names] for one in names])
    allowed: NDArray[np.bool_] = table[np.ix_(sets, sets)]
    return allowed


def _nearness(shots: Sequence[Shot], allowed: NDArray[np.bool_]) -> NDArray[np.int32]:
    """Distances in centimetres, negated."""
    nearness = np.full(allowed.shape, NO_EDGE, np.int32)
    located = np.flatnonzero([shot.place_cm is not None for shot in shots])
    places = np.array([shot.place_cm for shot in shots if shot.place_cm], np.int64)
    for photo, place in zip(located, places, strict=True):
        distances = np.sqrt(np.square(places - place).sum(axis=1))
        # A receiver that has lost the sky repeats its last fix, which says nothing.
        known = (distances > 0) & allowed[photo, located]
        nearness[photo, located[known]] = -distances[known]
    return nearness
