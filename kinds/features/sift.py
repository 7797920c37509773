"""SIFT (Lowe 2004) and RootSIFT (Arandjelović and Zisserman 2012), quantised for the matchers."""

import math

import cv2
import numpy as np
from numpy.typing import NDArray

from slackwater.kinds.features.keypoints import Keypoints
from slackwater.kinds.features.results import MAX_SIFT_SQUARED_NORM, MAX_SIFT_VALUE

DESCRIPTOR_BYTES = 128
# For an image that spans black to white. OpenCV's 0.04 leaves plain walls and ground bare.
CONTRAST_THRESHOLD = 0.015
# One below the bound, so that rounding seldom carries a descriptor past it.
NORM = math.isqrt(MAX_SIFT_SQUARED_NORM) - 1


def detect_sift(grey: NDArray[np.uint8], count: int, contrast: float, *, root: bool) -> Keypoints:
    """About the `count` strongest features of an image that spans `contrast` of the grey scale."""
    detector = cv2.SIFT.create(
        nfeatures=count,
        contrastThreshold=CONTRAST_THRESHOLD * contrast,
        # Without this, every position is a quarter of a pixel too far right and down.
        enable_precise_upscale=True,
    )
    found, histograms = detector.detectAndCompute(grey, None)
    histograms = np.asarray(histograms if found else [], np.float32).reshape(-1, DESCRIPTOR_BYTES)
    return Keypoints.from_opencv(found, quantise(np.sqrt(histograms) if root else histograms))


def quantise(vectors: NDArray[np.float32]) -> NDArray[np.uint8]:
    """Scales non-negative rows to length `NORM`, and rounds them within the matchers' bounds."""
    # Not einsum or a matrix product, whose order of summation can depend on alignment.
    lengths = np.sqrt(np.square(vectors).sum(axis=1, keepdims=True))
    scaled = vectors * (NORM / np.maximum(lengths, np.float32(1e-12)))
    np.minimum(scaled, MAX_SIFT_VALUE, out=scaled)
    rounded = np.rint(scaled)
    too_long = np.square(rounded).sum(axis=1) > MAX_SIFT_SQUARED_NORM
    rounded[too_long] = np.floor(scaled[too_long])
    quantised: NDArray[np.uint8] = rounded.astype(np.uint8)
    return quantised
