"""Choosing the pairs of photos to match: all in a small set, and the likely ones in a large set.

NumPy and numba are loaded only for a large set.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from itertools import combinations
from typing import TYPE_CHECKING

from slackwater.vision.retrieval.capture_order import PairablePhoto
from slackwater.vision.retrieval.pair_options import PairOptions

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray


def choose_pairs(
    photos: Sequence[PairablePhoto],
    load_codes: Callable[[str], NDArray[np.uint8]],
    options: PairOptions,
) -> list[tuple[int, int]]:
    """Pairs of indices into `photos`, the lower first. `photos` must be in capture order.

    `load_codes(digest)` gives a photo's 256-bit feature codes, which `binary_codes` makes. It is
    called only for a large set.
    """
    if not options.is_large(len(photos)):
        return all_pairs(photos, options)

    from slackwater.vision.retrieval.likely_pairs import likely_pairs
    from slackwater.vision.retrieval.overlap import count_votes

    votes = count_votes([load_codes(photo.digest) for photo in photos])
    return likely_pairs(photos, votes, options)


def all_pairs(photos: Sequence[PairablePhoto], options: PairOptions) -> list[tuple[int, int]]:
    """Every pair of indices that the filter on scan sets allows."""
    return [
        (one, other)
        for one, other in combinations(range(len(photos)), 2)
        if options.may_pair(photos[one].scan_set, photos[other].scan_set)
    ]
