"""Chooses pairs in a large set: a shortlist by likeness, ranked by matching coarse features."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from numpy.typing import NDArray

from slackwater.kinds.matching.cpu import Layout, search
from slackwater.kinds.matching.descriptors import Descriptors
from slackwater.kinds.matching.neighbours import mutual_matches
from slackwater.kinds.matching.results import DEFAULT_RATIO
from slackwater.kinds.pairs.graph import NO_EDGE, strongest_edges
from slackwater.kinds.pairs.signatures import similarities

SPANNING_TREES = 3  # two false links do not cut the view graph
# Likeness ranks worse than matching does, so it passes on this many times what will be chosen.
SHORTLIST_FACTOR = 4


def choose_pairs(
    photos: Sequence[Descriptors], *, top_k: int, neighbours: int, threads: int
) -> list[tuple[int, int]]:
    """Gives indices, the lower first, of the photos that are likely to overlap.

    `photos` are in capture order, and each holds its coarsest features: at least one.
    """
    layouts = [Layout(photo) for photo in photos]
    shortlist = strongest_edges(
        similarities(layouts), SHORTLIST_FACTOR * top_k, SHORTLIST_FACTOR * SPANNING_TREES
    )
    chosen = strongest_edges(_count_matches(layouts, shortlist, threads), top_k, SPANNING_TREES)
    for photo, row in enumerate(chosen):
        row[photo + 1 : photo + 1 + neighbours] = True
    return [(one, other) for one, other in np.argwhere(np.triu(chosen)).tolist()]


def _count_matches(
    photos: Sequence[Layout], shortlist: NDArray[np.bool_], threads: int
) -> NDArray[np.int32]:
    counts = np.full(shortlist.shape, NO_EDGE, np.int32)

    def count_with_later_photos(one: int) -> None:
        # A layout of its own is dropped with this row. Kept, they would double the memory.
        targets = Layout(photos[one].descriptors)
        for other in (one + np.flatnonzero(shortlist[one, one:])).tolist():
            found = search(photos[other], targets)
            matches = mutual_matches(found, DEFAULT_RATIO, squared=not targets.descriptors.hamming)
            counts[one, other] = counts[other, one] = len(matches)

    with ThreadPoolExecutor(threads) as pool:
        list(pool.map(count_with_later_photos, range(len(photos))))
    return counts
