"""Keypoints as arrays, and the choice of those to keep."""

from collections.abc import Sequence
from dataclasses import dataclass
from operator import attrgetter
from typing import Self

import cv2
import numpy as np
from numpy.typing import NDArray

from slackwater.vision.arrays import Mask

# Keypoints are spread over a grid with this many cells along the image's longest side, so that one
# tree or poster cannot take all of them.
GRID_CELLS = 4


@dataclass(frozen=True)
class Keypoints:
    """n features, in pixels of the searched image. The first pixel's centre is (0.5, 0.5)."""

    xy: NDArray[np.float64]
    """(n, 2)"""
    size: NDArray[np.float64]
    angle: NDArray[np.float64]
    """Radians from the x axis towards the y axis."""
    strength: NDArray[np.float64]
    descriptors: NDArray[np.uint8]

    @classmethod
    def from_opencv(cls, found: Sequence[cv2.KeyPoint], descriptors: NDArray[np.uint8]) -> Self:
        size, degrees, strength = (
            np.fromiter(map(attrgetter(name), found), np.float64, len(found))
            for name in ("size", "angle", "response")
        )
        # OpenCV puts the first pixel's centre at (0, 0).
        xy = np.asarray(cv2.KeyPoint.convert(found), np.float64).reshape(-1, 2) + 0.5
        return cls(xy, size, np.radians(degrees), strength, descriptors)

    def take(self, indices: NDArray[np.intp]) -> "Keypoints":
        return Keypoints(
            self.xy[indices],
            self.size[indices],
            self.angle[indices],
            self.strength[indices],
            self.descriptors[indices],
        )


def clear_of_hidden(keypoints: Keypoints, visible: Mask | None, reach: float) -> Keypoints:
    """Drops the keypoints that have a hidden pixel within `reach` times their size.

    `reach` is how far the detector looks, so that no hidden pixel has decided a position.
    """
    if visible is None:
        return keypoints
    distances = cv2.distanceTransform(visible.view(np.uint8), cv2.DIST_L2, cv2.DIST_MASK_5)
    column, row = keypoints.xy.astype(np.intp).T
    return keypoints.take(np.flatnonzero(distances[row, column] > reach * keypoints.size))


def select(keypoints: Keypoints, count: int, longest_side: int) -> Keypoints:
    """Keeps at most `count` keypoints, taking the next strongest of each grid cell in turn.

    The result is sorted by decreasing size, and does not depend on the order of the input.
    """
    strongest = _strongest_first(keypoints)
    if len(strongest) > count:
        column, row = (keypoints.xy[strongest] * (GRID_CELLS / longest_side)).astype(np.intp).T
        ranks_in_cell = _rank_within(row * GRID_CELLS + column)
        strongest = strongest[np.sort(np.argsort(ranks_in_cell, kind="stable")[:count])]
    return keypoints.take(strongest[np.argsort(-keypoints.size[strongest], kind="stable")])


def _strongest_first(keypoints: Keypoints) -> NDArray[np.intp]:
    """The indices by decreasing strength, with ties broken by position, size and angle.

    Sorting by all five keys is slow, so that is done only for the tied keypoints.
    """
    order = np.argsort(-keypoints.strength)
    steps = np.diff(keypoints.strength[order], prepend=np.inf, append=-np.inf)
    is_tied = (steps[:-1] == 0) | (steps[1:] == 0)
    tied = keypoints.take(order[is_tied])
    order[is_tied] = order[is_tied][np.lexsort((tied.angle, tied.size, *tied.xy.T, -tied.strength))]
    return order


def _rank_within(groups: NDArray[np.intp]) -> NDArray[np.intp]:
    """Counts, for each element, the earlier elements of its group."""
    order = np.argsort(groups, kind="stable")
    grouped = groups[order]
    ranks = np.empty_like(order)
    ranks[order] = np.arange(len(order)) - np.searchsorted(grouped, grouped)
    return ranks
