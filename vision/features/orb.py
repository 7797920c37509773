"""ORB (Rublee et al. 2011), with the positions from OpenCV's pyramid made exact."""

from dataclasses import replace

import cv2
import numpy as np
from numpy.typing import NDArray

from slackwater.vision.features.keypoints import Keypoints

DESCRIPTOR_BYTES = 32
# This many times the wanted number are described, which leaves room to spread them. Choosing
# before describing would make OpenCV build its pyramid a second time.
CANDIDATES_PER_FEATURE = 2
LEVELS = 8
LEVEL_RATIO = float(np.float32(1.2))  # as OpenCV holds it
PATCH_SIZE = 31
# In grey levels, for an image that spans black to white. OpenCV's 20 leaves plain walls bare.
CORNER_THRESHOLD = 12


def detect_orb(grey: NDArray[np.uint8], count: int, contrast: float) -> Keypoints:
    """About the `count` strongest features of an image that spans `contrast` of the grey scale."""
    detector = cv2.ORB.create(
        nfeatures=count,
        scaleFactor=LEVEL_RATIO,
        nlevels=LEVELS,
        patchSize=PATCH_SIZE,
        fastThreshold=round(CORNER_THRESHOLD * contrast) - 1,  # OpenCV wants it exceeded
    )
    # No patch fits in a smaller image, whose upper levels OpenCV could not even build.
    searchable = min(grey.shape) > PATCH_SIZE
    found, bits = detector.detectAndCompute(grey, None) if searchable else ((), None)
    descriptors = np.asarray(bits if found else [], np.uint8).reshape(-1, DESCRIPTOR_BYTES)
    keypoints = Keypoints.from_opencv(found, descriptors)
    return replace(keypoints, xy=_exact_positions(keypoints, grey.shape))


def _exact_positions(keypoints: Keypoints, shape: tuple[int, ...]) -> NDArray[np.float64]:
    """OpenCV multiplies a level's pixel index by the level's nominal scale.

    That misses the half pixel to the centre, and the rounding of the level's size, by which the
    true scale differs: together up to 3 pixels.
    """
    level = np.rint(np.log(keypoints.size / PATCH_SIZE) / np.log(LEVEL_RATIO))
    nominal = (LEVEL_RATIO**level).astype(np.float32)[:, None]
    full_size = np.array(shape[::-1], np.float32)
    level_size = np.rint(full_size * (1 / nominal))
    index = np.rint((keypoints.xy - 0.5) / nominal)
    exact: NDArray[np.float64] = (index + 0.5) * full_size / level_size
    return exact
