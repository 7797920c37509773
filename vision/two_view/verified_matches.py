"""Verifies the matches of two photos, apart from those that stand still in the frame.

Still matches fit the geometry of a camera that has not moved, and would often outvote the scene.
So they are used only if nothing else fits. Whether they are the scene or not, only all pairs
together can tell: see `vision.still_content`.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from slackwater.vision.arrays import Floats, Mask
from slackwater.vision.two_view.pair_thresholds import PairThresholds
from slackwater.vision.two_view.still_matches import leaves_behind, still_and_moving
from slackwater.vision.two_view.verification import (
    TwoViewGeometry,
    VerificationOptions,
    verify,
)

MatchIndices = NDArray[np.uint16]
"""(n, 2): each match's feature in the first photo, and in the second."""


class PhotoKeypoints(NamedTuple):
    """A photo's keypoints in its full-size pixels, as `vision.features.extract` gives them."""

    xy: NDArray[np.float32]
    size: NDArray[np.float32]
    angle: NDArray[np.float32]
    pixel_size: float
    """Full-size pixels per pixel of the image that was searched for features."""
    image_size: tuple[int, int]
    """The photo's width and height."""


@dataclass(frozen=True, kw_only=True)
class VerifiedMatches:
    inliers: MatchIndices
    outliers: MatchIndices
    """All other matches."""
    still: MatchIndices
    """The matches that keep their place in the frame. They are outliers, unless `unmoved`."""
    unmoved: bool
    """There are still matches, but no motion that leaves them behind."""
    flat: bool
    matrix: Floats
    """Maps the first photo to the second: a homography if `flat`, else a fundamental matrix."""
    thresholds: PairThresholds
    """Those that the pair has met."""


def verify_matches(
    photos: tuple[PhotoKeypoints, PhotoKeypoints],
    matches: MatchIndices,
    thresholds: PairThresholds,
    seed: int,
) -> VerifiedMatches | None:
    """The geometry of the moving matches, or else that of all, or None if too few fit any."""
    xy = positions_of(photos, matches)
    size = np.column_stack([photos[side].size.take(matches[:, side]) for side in (0, 1)])
    angle = np.column_stack([photos[side].angle.take(matches[:, side]) for side in (0, 1)])
    size_angle = size * (np.cos(angle) + 1j * np.sin(angle))
    pixel_sizes = np.array([photo.pixel_size for photo in photos])
    still, moving = still_and_moving(xy, pixel_sizes)

    def fit(tried: Mask) -> TwoViewGeometry | None:
        indices = np.flatnonzero(tried)
        options = VerificationOptions(thresholds.max_error, thresholds.inliers_needed(len(indices)))
        if len(indices) < options.min_inliers:
            return None
        geometry = verify(xy[indices], size_angle[indices], pixel_sizes, options, seed)
        return geometry and replace(geometry, inliers=indices[geometry.inliers])

    geometry = fit(moving)
    unmoved = bool(still.any()) and not (
        geometry and leaves_behind(geometry, xy[still], pixel_sizes, thresholds.max_error)
    )
    if unmoved:
        geometry = fit(np.ones_like(moving))
    if geometry is None:
        return None
    return VerifiedMatches(
        inliers=matches[geometry.inliers],
        outliers=np.delete(matches, geometry.inliers, axis=0),
        still=matches[still],
        unmoved=unmoved,
        flat=geometry.flat,
        matrix=geometry.matrix,
        thresholds=thresholds,
    )


def positions_of(
    photos: tuple[PhotoKeypoints, PhotoKeypoints], matches: MatchIndices
) -> NDArray[np.float32]:
    """(n, 2, 2): each match's position in both photos."""
    return np.stack([photos[side].xy.take(matches[:, side], axis=0) for side in (0, 1)], axis=1)
