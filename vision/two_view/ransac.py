"""Settings that make OpenCV's USAC (Ivashechkin, Barath and Matas 2021) deterministic."""

import math

import cv2

CONFIDENCE = 0.999
# If more iterations are needed, inliers are so rare that finding a model would be luck.
MAX_ITERATIONS = 1000


def usac_settings(
    *, max_error: float, min_share: float, sample_size: int, seed: int
) -> cv2.UsacParams:
    """Settings with just enough iterations to find a model that `min_share` of the data fit."""
    all_inliers_chance = min(min_share**sample_size, 0.5)
    needed = math.log1p(-CONFIDENCE) / math.log1p(-all_inliers_chance)
    settings = cv2.UsacParams()
    settings.threshold = max_error
    settings.confidence = CONFIDENCE
    settings.maxIterations = min(math.ceil(needed), MAX_ITERATIONS)
    settings.randomGeneratorState = seed
    settings.isParallel = False
    return settings
