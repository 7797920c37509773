"""Guided matching: a verified geometry vouches for matches that the ratio test has doubted."""

from dataclasses import replace

import numpy as np

from slackwater.vision.two_view.coherence import CoherenceOptions, coherent
from slackwater.vision.two_view.pair_thresholds import MAX_SHAKE_PX
from slackwater.vision.two_view.verification import epipolar_errors, evenly_spaced, transfer_errors
from slackwater.vision.two_view.verified_matches import (
    MatchIndices,
    PhotoKeypoints,
    VerifiedMatches,
    positions_of,
)

# A pair with more inliers gains nothing from doubtful ones.
MAX_INLIERS = 600
# The test of coherence needs memory for the square of the number of matches.
MAX_CANDIDATES = 600


def with_guided_matches(
    photos: tuple[PhotoKeypoints, PhotoKeypoints],
    verified: VerifiedMatches,
    ambiguous: MatchIndices,
    max_error: float,
) -> VerifiedMatches:
    """Adds the `ambiguous` matches that fit the pair's geometry and move with their neighbours.

    The second test rejects another window of the same row, which lies on the epipolar line too.
    `max_error` is in pixels of the images that were searched for features.
    """
    if verified.unmoved or len(verified.inliers) > MAX_INLIERS or not len(ambiguous):
        return verified
    xy = positions_of(photos, ambiguous).astype(np.float64)
    pixel_sizes = np.array([photo.pixel_size for photo in photos])
    errors_of = transfer_errors if verified.flat else epipolar_errors
    fits = errors_of(verified.matrix, xy[:, 0], xy[:, 1]) < max_error * pixel_sizes.mean()
    # What stands still in the frame may fit by chance.
    fits &= np.hypot(*(xy[:, 1] / pixel_sizes[1] - xy[:, 0] / pixel_sizes[0]).T) > MAX_SHAKE_PX
    candidates = ambiguous[fits][evenly_spaced(int(fits.sum()), MAX_CANDIDATES)]

    matches = np.concatenate([verified.inliers, candidates])
    sides = zip(photos, matches.T, strict=True)
    size_angle = np.stack([one.size[at] * np.exp(1j * one.angle[at]) for one, at in sides], axis=1)
    is_kept = coherent(positions_of(photos, matches), size_angle, CoherenceOptions())
    is_kept[: len(verified.inliers)] = True
    return replace(verified, inliers=np.unique(matches[is_kept], axis=0))
