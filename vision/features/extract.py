"""From a decoded photo to the arrays of its features."""

from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from slackwater.kinds.builtin.features.results import Method
from slackwater.vision.features.keypoints import select
from slackwater.vision.features.orb import CANDIDATES_PER_FEATURE, detect_orb
from slackwater.vision.features.sift import detect_sift
from slackwater.vision.images.decode import Decoded

# The darkest and the brightest pixels, by share, that do not count: glints, lamps, a date stamp.
OUTLYING_SHARE = 0.005
# Thresholds scaled down any further would find features in noise and JPEG blocks.
MIN_CONTRAST = 0.2


def extract(photo: Decoded, method: Method, max_features: int) -> dict[str, NDArray[Any]]:
    """The arrays that `Features` describes, from a grey photo."""
    grey = photo.pixels if photo.pixels.size else np.zeros((1, 1), np.uint8)
    contrast = grey_range(grey)
    if method == "orb":
        found = detect_orb(grey, max_features * CANDIDATES_PER_FEATURE, contrast)
        kept = select(found, max_features, max(grey.shape))
    else:
        kept = detect_sift(grey, max_features, contrast, root=method == "rootsift")
    return {
        "xy": (kept.xy * photo.scale).astype(np.float32),
        "size": (kept.size * photo.scale).astype(np.float32),
        "angle": kept.angle.astype(np.float32),
        "descriptors": kept.descriptors,
    }


def grey_range(grey: NDArray[np.uint8]) -> float:
    """The share of the grey scale that an image spans, so that a dim one keeps its features."""
    counts = np.cumsum(cv2.calcHist([grey], [0], None, [256], [0, 256]), dtype=np.float64)
    dark, bright = np.searchsorted(counts / grey.size, [OUTLYING_SHARE, 1 - OUTLYING_SHARE])
    return max(float(bright - dark) / 255, MIN_CONTRAST)
