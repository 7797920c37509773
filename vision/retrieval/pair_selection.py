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
    from slackwater.vision.retrieval.overlap import PhotoCodes


def choose_pairs(
    photos: Sequence[PairablePhoto],
    load_codes: Callable[[str], PhotoCodes],
    options: PairOptions,
) -> list[tuple[int, int]]:
    """Pairs of indices into `photos`, the lower first. `photos` must be in capture order.

    `load_codes(digest)` gives a photo's 256-bit feature codes, which `binary_codes` makes. It is
    called only for a large set.
    """
    if not options.is_large(len(photos)):
        return all_pairs(photos, options)

    from slackwater.vision.retrieval.likely_pairs import likely_pairs

    return likely_pairs(photos, [load_codes(photo.digest) for photo in photos], options)


def all_pairs(photos: Sequence[PairablePhoto], options: PairOptions) -> list[tuple[int, int]]:
    """Every pair of indices that the filter on scan sets allows, but none within a panorama."""
    return [
        (one, other)
        for one, other in combinations(range(len(photos)), 2)
        if options.may_pair(photos[one].scan_set, photos[other].scan_set)
        and photos[one].may_overlap(photos[other])
    ]
