"""SIFT (Lowe 2004) and RootSIFT (Arandjelović and Zisserman 2012), quantised for the matchers."""

import math
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from slackwater.vision.arrays import Mask
from slackwater.vision.features.keypoints import Keypoints, clear_of_hidden, select
from slackwater.vision.features.methods import MAX_SIFT_SQUARED_NORM, MAX_SIFT_VALUE, SIFT_BYTES
from slackwater.vision.features.sift_extrema import find_extrema
from slackwater.vision.features.sift_histograms import SIDE, SPACING, histograms
from slackwater.vision.features.sift_orientation import dominant_angles
from slackwater.vision.features.sift_patches import gradients
from slackwater.vision.features.sift_pyramid import blur_of, build_pyramid

# The least difference of Gaussians at a keypoint, in grey levels, in an image of full contrast.
# Lowe's higher value finds nothing on plain walls or ground.
CONTRAST_THRESHOLD = 1.2
# The radius of a blob, as a share of its keypoint's size, which is twice its blur.
BLOB_RADIUS = math.sqrt(2) / 2
# A descriptor's Euclidean length. It is one below the greatest that matching allows, so that
# rounding the values seldom makes a descriptor too long.
NORM = math.isqrt(MAX_SIFT_SQUARED_NORM) - 1


def detect_sift(
    grey: NDArray[np.uint8], count: int, contrast: float, visible: Mask | None = None, *, root: bool
) -> Keypoints:
    """At most `count` features, as `select` keeps and orders them. `root` selects RootSIFT.

    `contrast` is the share of the grey scale that the image spans, and `visible` its mask.
    """
    pyramid = build_pyramid(grey)
    found = [find_extrema(octave, CONTRAST_THRESHOLD * contrast) for octave in pyramid.octaves]
    extrema = np.concatenate([np.empty((0, 4)), *found])
    blur, undescribed = blur_of(extrema[:, 2]), np.empty((len(extrema), 0), np.uint8)
    # Strength is contrast times blur: a larger blob is more likely to be found in another photo.
    kept = Keypoints(
        extrema[:, :2], 2 * blur, np.zeros_like(blur), extrema[:, 3] * blur, undescribed
    )
    kept = clear_of_hidden(kept, visible, BLOB_RADIUS)
    if not len(kept.xy):
        return replace(kept, descriptors=np.empty((0, SIFT_BYTES), np.uint8))

    kept = select(kept, count, max(grey.shape))
    kept = replace(kept, angle=dominant_angles(pyramid, kept))
    descriptors = np.empty((len(kept.xy), SIFT_BYTES), np.uint8)
    for block, dx, dy in gradients(pyramid, kept, SIDE, SPACING):
        pooled = histograms(dx, dy)
        descriptors[block] = quantise(np.sqrt(pooled) if root else pooled)
    return replace(kept, descriptors=descriptors)


def quantise(vectors: NDArray[np.float32]) -> NDArray[np.uint8]:
    """Scales non-negative rows to length `NORM`, and rounds them to bytes.

    The results exceed neither `MAX_SIFT_VALUE` nor `MAX_SIFT_SQUARED_NORM`, as matching requires.
    """
    # Not einsum or a matrix product, whose order of summation can depend on alignment.
    lengths = np.sqrt(np.square(vectors).sum(axis=1, keepdims=True))
    scaled = vectors * (NORM / np.maximum(lengths, np.float32(1e-12)))
    np.minimum(scaled, MAX_SIFT_VALUE, out=scaled)
    rounded = np.rint(scaled)
    too_long = np.square(rounded).sum(axis=1) > MAX_SIFT_SQUARED_NORM
    rounded[too_long] = np.floor(scaled[too_long])
    quantised: NDArray[np.uint8] = rounded.astype(np.uint8)
    return quantised
