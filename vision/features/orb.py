"""ORB (Rublee et al. 2011), with the positions from OpenCV's pyramid made exact."""

from dataclasses import replace
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from slackwater.vision.arrays import Mask
from slackwater.vision.features.keypoints import Keypoints, clear_of_hidden, select
from slackwater.vision.features.methods import ORB_BYTES

LEVELS = 8
LEVEL_RATIO = float(np.float32(1.2))  # rounded as OpenCV stores it
PATCH_SIZE = 31
CORNER_RADIUS = 3  # of the circle on which FAST tests a corner


class OrbOptions(NamedTuple):
    """The options for detecting corners, from which `select` then keeps some."""

    corner_threshold: int = 12
    """FAST's threshold in grey levels, at full contrast. OpenCV's 20 fails on plain walls."""
    candidates_per_feature: int = 2
    """This many corners are described for each wanted feature, so `select` can spread them out.

    Selecting before describing would make OpenCV build its pyramid a second time.
    """


_DEFAULTS = OrbOptions()


def detect_orb(
    grey: NDArray[np.uint8],
    count: int,
    contrast: float,
    visible: Mask | None = None,
    options: OrbOptions = _DEFAULTS,
) -> Keypoints:
    """At most `count` features, as `select` keeps and orders them.

    `contrast` is the share of the grey scale that the image spans, and `visible` its mask.
    """
    detector = cv2.ORB.create(
        nfeatures=count * options.candidates_per_feature,
        scaleFactor=LEVEL_RATIO,
        nlevels=LEVELS,
        patchSize=PATCH_SIZE,
        # A contrast equal to `corner_threshold` counts, but OpenCV tests with >, hence the - 1.
        fastThreshold=round(options.corner_threshold * contrast) - 1,
    )
    # An image no larger than one patch has no features, and OpenCV may fail to build its pyramid.
    searchable = min(grey.shape) > PATCH_SIZE
    mask = None if visible is None else visible * np.uint8(255)
    found, bits = detector.detectAndCompute(grey, mask) if searchable else ((), None)
    descriptors = np.asarray(bits if found else [], np.uint8).reshape(-1, ORB_BYTES)
    keypoints = Keypoints.from_opencv(found, descriptors)
    keypoints = replace(keypoints, xy=_exact_positions(keypoints, grey.shape))
    keypoints = clear_of_hidden(keypoints, visible, CORNER_RADIUS / PATCH_SIZE)
    return select(keypoints, count, max(grey.shape))


def _exact_positions(keypoints: Keypoints, shape: tuple[int, ...]) -> NDArray[np.float64]:
    """Corrects OpenCV's positions, which are up to 3 pixels off.

    OpenCV multiplies a level's pixel index by the level's nominal scale. That misses the half pixel
    to the centre, and the rounding of the level's size, which changes the true scale.
    """
    level = np.rint(np.log(keypoints.size / PATCH_SIZE) / np.log(LEVEL_RATIO))
    nominal = (LEVEL_RATIO**level).astype(np.float32)[:, None]
    full_size = np.array(shape[::-1], np.float32)
    level_size = np.rint(full_size * (1 / nominal))
    index = np.rint((keypoints.xy - 0.5) / nominal)
    exact: NDArray[np.float64] = (index + 0.5) * full_size / level_size
    return exact
