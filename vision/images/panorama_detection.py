"""Recognising an equirectangular panorama by its pixels alone."""

import math

import cv2
import numpy as np
from numpy.typing import NDArray

EXAMINED_COLUMNS = 1024
"""The width at which pixels are examined."""
# A row at a pole shows one spot, so its neighbouring pixels differ by at most this share of what
# they do around the horizon. The allowance, in grey levels, is for noise.
MAX_POLE_DETAIL_SHARE, POLE_NOISE = 0.25, 0.25
# A weaker second derivative, in grey levels, may come from rounding a smooth backdrop.
MIN_SEAM_DETAIL = 3
# The edges must agree by this many standard deviations of the agreement of unrelated columns.
MIN_SEAM_DEVIATIONS = 4
# They must also agree at least this share as well as each does with the column beside it.
MIN_SEAM_AGREEMENT_SHARE = 0.5


def shows_a_sphere(grey: NDArray[np.uint8]) -> bool:
    """Whether a (rows, columns) image converges at both poles, and its left and right edges join.

    Plain or mirrored edges prove nothing, so the same fine detail must cross from one to the other.
    """
    columns = min(grey.shape[1], EXAMINED_COLUMNS)
    if min(columns // 2, len(grey)) < MIN_SEAM_DEVIATIONS**2:
        return False
    small = cv2.resize(grey, (columns, columns // 2), interpolation=cv2.INTER_AREA)
    values = small.astype(np.float32)
    return _poles_converge(values) and _edges_join(values)


def _poles_converge(grey: NDArray[np.float32]) -> bool:
    detail = np.abs(np.diff(grey, axis=1)).mean(axis=1)
    around_horizon = detail[len(detail) // 4 : -len(detail) // 4].mean()
    return bool(detail[[0, -1]].max() <= MAX_POLE_DETAIL_SHARE * around_horizon + POLE_NOISE)


def _edges_join(grey: NDArray[np.float32]) -> bool:
    """A sign test, so that a few strong lines, such as a table's edge, count for little."""
    detail = np.diff(grey, 2, axis=0)
    # A horizon or a letterbox crosses the whole image, and so meets both edges of any photo.
    detail -= np.median(detail, axis=1, keepdims=True)
    signs = np.sign(detail) * (np.abs(detail) >= MIN_SEAM_DETAIL)
    across_seam = signs[:, 0] * signs[:, -1]
    beside_seam = (signs[:, 0] @ signs[:, 1] + signs[:, -1] @ signs[:, -2]) / 2
    by_chance = math.sqrt(np.count_nonzero(across_seam) or 1)
    needed = max(MIN_SEAM_DEVIATIONS * by_chance, MIN_SEAM_AGREEMENT_SHARE * beside_seam)
    return bool(across_seam.sum() >= needed)
