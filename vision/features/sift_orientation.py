"""The direction in which the gradients around a keypoint mostly point (Lowe 2004).

Lowe repeats a keypoint for each secondary peak. Here each gets only one angle: the number of
keypoints is capped, and a keypoint at a new position gives more matches than a repeated one.
"""

import cv2
import numpy as np
from numpy.typing import NDArray

from slackwater.vision.features.keypoints import Keypoints
from slackwater.vision.features.sift_patches import Floats, centred, gradients
from slackwater.vision.features.sift_pyramid import Pyramid
from slackwater.vision.jit.kernels import kernel

BINS = 36
SIDE = 7  # gradients along each side of the patch
SPACING = 1.1  # between gradients, as a multiple of the keypoint's scale (its Gaussian's sigma)
WINDOW = 1.7  # the standard deviation of the gradients' weights, in the same unit
SMOOTHING = np.array([[1], [3], [5], [6], [5], [3], [1]], np.float32)


def dominant_angles(pyramid: Pyramid, upright: Keypoints) -> NDArray[np.float64]:
    """The orientation in radians of each keypoint. The angles in `upright` must be zero."""
    along = np.exp(-0.5 * (centred(SIDE) * SPACING / WINDOW) ** 2)
    weights = np.outer(along, along).astype(np.float32).ravel()
    angles = np.empty(len(upright.xy))
    for block, dx, dy in gradients(pyramid, upright, SIDE, SPACING):
        votes = np.zeros((BINS + 2, dx.shape[1]), np.float32)
        lengths, directions = (np.asarray(one, np.float32) for one in cv2.cartToPolar(dx, dy))
        _vote(lengths, directions, weights, votes)
        votes[:2] += votes[BINS:]
        angles[block] = _peaks(votes[:BINS])
    return angles


@kernel
def _vote(lengths: Floats, angles: Floats, weights: Floats, votes: Floats) -> None:
    """Adds each gradient to the histograms in `votes`, shared between its two nearest bins.

    An angle may reach 2 pi, so `votes` has two spare bins, which the caller adds to the first two.
    """
    for at in range(len(weights)):
        weight = weights[at]
        for keypoint in range(votes.shape[1]):
            position = angles[at, keypoint] * np.float32(BINS / (2 * np.pi))
            lower = np.int32(position)
            whole = weight * lengths[at, keypoint]
            share = whole * (position - np.float32(lower))
            votes[np.uint64(lower), keypoint] += whole - share
            votes[np.uint64(lower + 1), keypoint] += share


def _peaks(votes: Floats) -> NDArray[np.float64]:
    """The angle of the highest peak in each column of (BINS, keypoints), refined by a parabola."""
    reach = len(SMOOTHING) // 2
    wrapped = votes.take(np.arange(-reach - 1, BINS + reach + 1), axis=0, mode="wrap")
    smooth = np.asarray(cv2.filter2D(wrapped, -1, SMOOTHING), np.float32)[reach:-reach]
    bins, keypoints = smooth[1:-1].argmax(axis=0), np.arange(votes.shape[1])
    rise, fall = (smooth[bins + 1, keypoints] - smooth[bins + side, keypoints] for side in (0, 2))
    shift = (rise - fall) / np.maximum(2 * (rise + fall), np.finfo(np.float32).tiny)
    angles: NDArray[np.float64] = (bins + shift) % BINS * (2 * np.pi / BINS)
    return angles
