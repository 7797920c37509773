"""Finds the matches that keep their place in the frame from one photo to the other.

`xy` is (n, 2, 2), each match's position in both photos, and `pixel_sizes` is as in `verify`.
Thresholds are in pixels of the images that were searched for features.
"""

from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from slackwater.vision.arrays import Floats, Mask
from slackwater.vision.two_view.pair_thresholds import MAX_SHAKE_PX
from slackwater.vision.two_view.verification import epipolar_errors, transfer_errors

# Noise and compression move a feature by less than this.
MAX_NOISE_PX = 1.0
# Fewer still matches cannot sway a pair's geometry, and may be chance.
MIN_STILL = 8
# A shaken layer needs more, since any small patch of a moving scene shares one shift.
MIN_SHAKEN = 50
# Still matches must outnumber by this factor those that move up to twice the noise. Where a
# scene's motion merely passes through zero, as at an epipole, those are at least as many.
MIN_PEAK_RATIO = 3
# Still content leaves mismatches on its repeated patterns, a few of which may fit some geometry.
# A real motion has at least this many inliers for each still match.
MIN_MOTION_SHARE = 0.01
# No part of a moving scene is this still by chance, as a median over its matches.
MAX_EXACT_PX = 0.25
# Still matches contradict a motion if this share of them miss it. Many others fit by chance.
MIN_MISSING_SHARE = 0.25


class Motion(Protocol):
    """A verified geometry, as in `TwoViewGeometry`."""

    @property
    def inliers(self) -> NDArray[Any]: ...
    @property
    def flat(self) -> bool: ...
    @property
    def matrix(self) -> Floats: ...


def still_and_moving(xy: NDArray[Any], pixel_sizes: Floats) -> tuple[Mask, Mask]:
    """Marks the still matches, and the clearly moving ones.

    If no layer of still matches stands out from the rest, all count as moving.
    """
    shifts = _shifts(xy, pixel_sizes)
    still, moving = np.zeros(len(shifts), bool), np.ones(len(shifts), bool)
    small = shifts[_lengths(shifts) < MAX_SHAKE_PX]
    if len(small) < MIN_STILL:
        return still, moving
    layers = [(np.zeros(2), MIN_STILL)]
    if len(small) >= MIN_SHAKEN:
        layers.append((np.median(small, axis=0), MIN_SHAKEN))
    for shake, min_count in layers:
        distances = _lengths(shifts - shake)
        within, beyond = distances < MAX_NOISE_PX, distances >= 2 * MAX_NOISE_PX
        between = int(np.count_nonzero(~within & ~beyond))
        if within.sum() >= max(min_count, MIN_PEAK_RATIO * between, int(still.sum())):
            still, moving = within, beyond
    return still, moving


def leaves_behind(
    motion: Motion, still_xy: NDArray[Any], pixel_sizes: Floats, max_error: float
) -> bool:
    """Whether the still matches take no part in the motion that the others have.

    They do if they are the middle of a slightly turned view, or a wall at the depth of the axis
    about which the camera circles. But exactly still matches fit any straight motion, as points at
    infinity would, so their fit proves nothing.
    """
    if len(motion.inliers) < MIN_MOTION_SHARE * len(still_xy):
        return False
    if np.median(_lengths(_shifts(still_xy, pixel_sizes))) < MAX_EXACT_PX:
        return True
    errors_of = transfer_errors if motion.flat else epipolar_errors
    errors = errors_of(motion.matrix, still_xy[:, 0], still_xy[:, 1]) / pixel_sizes[1]
    return bool(np.mean(errors > max_error) >= MIN_MISSING_SHARE)


def _lengths(shifts: Floats) -> Floats:
    return np.asarray(np.sqrt(shifts[:, 0] ** 2 + shifts[:, 1] ** 2))


def _shifts(xy: NDArray[Any], pixel_sizes: Floats) -> Floats:
    return np.asarray(xy[:, 1] / pixel_sizes[1] - xy[:, 0] / pixel_sizes[0])
