"""Choosing the likely pairs of a large set, by visual overlap, capture order and GPS.

Each criterion scores a pair from its two photos alone. So adding photos can drop a pair of two old
photos from the choice, but cannot add one: only pairs with a new photo need to be matched.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from slackwater.vision.retrieval.capture_order import PairablePhoto
from slackwater.vision.retrieval.pair_options import PairOptions
from slackwater.vision.retrieval.strongest_edges import NO_EDGE, best_edges, spanning_forests


def likely_pairs(
    photos: Sequence[PairablePhoto], votes: NDArray[np.int32], options: PairOptions
) -> list[tuple[int, int]]:
    """Pairs of indices into `photos`, the lower first. `photos` must be in capture order.

    `votes` is (n, n): how many similar features each two photos have, from `count_votes`.
    """
    allowed = _allowed(photos, options)
    scores = np.where(allowed, votes, np.int32(NO_EDGE))
    chosen = best_edges(scores, options.top_k) & (votes >= options.minimum_evidence_count)
    chosen |= spanning_forests(scores, options.spanning_trees)
    chosen |= best_edges(_nearness(photos, allowed), options.neighbours)
    for photo, row in enumerate(chosen):
        row[photo + 1 : photo + 1 + options.neighbours] = True
    return [(one, other) for one, other in np.argwhere(np.triu(chosen & allowed, 1)).tolist()]


def _allowed(photos: Sequence[PairablePhoto], options: PairOptions) -> NDArray[np.bool_]:
    names, sets = np.unique([photo.scan_set for photo in photos], return_inverse=True)
    table = np.array([[options.may_pair(one, other) for other in names] for one in names])
    allowed: NDArray[np.bool_] = table[np.ix_(sets, sets)]
    return allowed


def _nearness(photos: Sequence[PairablePhoto], allowed: NDArray[np.bool_]) -> NDArray[np.int32]:
    """The GPS distances as (n, n) scores: in centimetres, and negated so that nearer is better."""
    nearness = np.full(allowed.shape, NO_EDGE, np.int32)
    located = np.flatnonzero([photo.position_cm is not None for photo in photos])
    positions = np.array([photo.position_cm for photo in photos if photo.position_cm], np.int64)
    for photo, position in zip(located, positions, strict=True):
        distances = np.sqrt(np.square(positions - position).sum(axis=1))
        # A receiver without a signal repeats its last fix, so a distance of zero says nothing.
        known = (distances > 0) & allowed[photo, located]
        nearness[photo, located[known]] = -distances[known]
    return nearness
