"""Extracting a decoded photo's features by any method, as arrays in its full-size pixels."""

from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from slackwater.vision.arrays import Mask
from slackwater.vision.features.methods import Method
from slackwater.vision.features.orb import detect_orb
from slackwater.vision.features.sift import detect_sift
from slackwater.vision.images.decode import Decoded
from slackwater.vision.images.masks import MaskedImage

# `grey_range` ignores this share of the darkest pixels, and of the brightest. They may be only
# glints, lamps or a date stamp.
OUTLYING_SHARE = 0.005
# The floor of `grey_range`. With lower thresholds, the detectors would find features in noise and
# JPEG blocks.
MIN_CONTRAST = 0.2


def extract(photo: Decoded, method: Method, max_features: int) -> dict[str, NDArray[Any]]:
    """The n features of a grey photo, sorted by decreasing size. None lies where a mask hides.

    xy           (n, 2) float32, in full-size pixels. The first pixel's centre is (0.5, 0.5).
    size         (n,) float32, the diameter of the feature in those pixels
    angle        (n,) float32, radians from the x axis towards the y axis
    descriptors  (n, 32) uint8 for ORB, or (n, 128) uint8 for SIFT
    """
    grey = photo.pixels if photo.pixels.size else np.zeros((1, 1), np.uint8)
    visible = photo.visible if isinstance(photo, MaskedImage) else None
    contrast = grey_range(grey, visible)
    if method == "orb":
        kept = detect_orb(grey, max_features, contrast, visible)
    else:
        kept = detect_sift(grey, max_features, contrast, visible, root=method == "rootsift")
    return {
        "xy": (kept.xy * photo.scale).astype(np.float32),
        "size": (kept.size * photo.scale).astype(np.float32),
        "angle": kept.angle.astype(np.float32),
        "descriptors": kept.descriptors,
    }


def grey_range(grey: NDArray[np.uint8], visible: Mask | None = None) -> float:
    """The share of the grey scale that an image's visible pixels span.

    The detectors scale their thresholds by it, so that a dim image keeps its features.
    """
    mask = None if visible is None else visible.view(np.uint8)
    counts = np.cumsum(cv2.calcHist([grey], [0], mask, [256], [0, 256]), dtype=np.float64)
    dark, bright = np.searchsorted(
        counts / max(counts[-1], 1), [OUTLYING_SHARE, 1 - OUTLYING_SHARE]
    )
    return max(float(bright - dark) / 255, MIN_CONTRAST)
