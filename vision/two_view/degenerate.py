"""One way to call OpenCV's geometric estimators, which fail in several ways on degenerate data.

Given points that coincide, lie on a line or do not move, an estimator may return no matrix, an
empty one or one with NaN, or fail an assertion. Which of these happens varies between releases.
"""

from collections.abc import Callable
from typing import Any

import cv2
import numpy as np

from slackwater.vision.arrays import Floats


def result_or_none(estimator: Callable[..., Any], *arguments: object, **keywords: object) -> Any:
    """What an estimator returns, or None if it fails an assertion."""
    try:
        return estimator(*arguments, **keywords)
    except cv2.error as error:
        if error.code == cv2.Error.StsNoMem:
            raise MemoryError from error
        return None


def matrix_or_none(estimator: Callable[..., Any], *arguments: object) -> Floats | None:
    """The first 3 x 3 matrix that an estimator such as `cv2.findHomography` finds, if any."""
    solutions, _ = result_or_none(estimator, *arguments) or (None, None)
    if solutions is None or not solutions.size:
        return None
    matrix = np.asarray(solutions[:3], np.float64)
    return matrix if np.isfinite(matrix).all() and matrix.any() else None
