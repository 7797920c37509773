"""Recognising an equirectangular panorama by its pixels alone.

Its left and right edges join, and its top and bottom rows each show one spot. An object on a plain
backdrop passes those tests too. So there must also be detail that crosses from one edge to the
other, or detail around a pole that is drawn out along the rows. Thresholds are in grey levels.
"""

import math

import cv2
import numpy as np
from numpy.typing import NDArray

Grey = NDArray[np.float32]

EXAMINED_COLUMNS = 1024
"""The width at which the seam's detail is examined. The other tests halve it, against noise."""
NOISE = 0.5

# The edges differ by at most this many times what each does from the column beside it.
MAX_SEAM_STEP = 2
# Along a pole's row, pixels differ by at most this share of what they do around the horizon.
MAX_POLE_DETAIL_SHARE = 0.25

# A weaker slope may come from rounding a smooth backdrop.
MIN_SEAM_DETAIL = 1.5
# The edges' slopes must agree by this many standard deviations of those of unrelated columns.
MIN_SEAM_DEVIATIONS = 3

# Within this angle of a pole, the projection stretches rows over 20 times on average.
POLAR_CAP_DEG = 5
# Ripples and clouds are drawn out too, but less than this many times.
MIN_POLAR_STRETCH = 6
MIN_POLAR_DETAIL = 1


def shows_a_sphere(grey: NDArray[np.uint8]) -> bool:
    """Whether a (rows, columns) image is an equirectangular panorama of the whole sphere."""
    if grey.shape[1] < EXAMINED_COLUMNS / 4:
        return False
    fine = _resized(grey.astype(np.float32), min(grey.shape[1], EXAMINED_COLUMNS))
    small = _resized(fine, EXAMINED_COLUMNS // 2)
    return (
        _edges_join(small)
        and _poles_converge(small)
        and (_detail_crosses_seam(fine) or any(map(_is_stretched_at_top, (small, small[::-1]))))
    )


def _resized(grey: Grey, columns: int) -> Grey:
    resized = cv2.resize(grey, (columns, columns // 2), interpolation=cv2.INTER_AREA)
    return np.asarray(resized, np.float32)


def _edges_join(grey: Grey) -> bool:
    before, across, after = np.abs(np.diff(grey[:, [-2, -1, 0, 1]], axis=1)).mean(axis=0)
    return bool(across <= MAX_SEAM_STEP * max(before, after) + NOISE)


def _poles_converge(grey: Grey) -> bool:
    along_rows = np.abs(np.diff(grey, axis=1)).mean(axis=1)
    around_horizon = along_rows[len(grey) // 4 : -len(grey) // 4].mean()
    return bool(along_rows[[0, -1]].max() <= MAX_POLE_DETAIL_SHARE * around_horizon + NOISE)


def _detail_crosses_seam(grey: Grey) -> bool:
    """A sign test, so that a few strong lines, such as a table's edge, count for little."""
    slopes = _without_level_lines(np.diff(grey, axis=0))[:, [0, -1]]
    agreement = (np.sign(slopes) * (np.abs(slopes) >= MIN_SEAM_DETAIL)).prod(axis=1)
    return bool(agreement.sum() > MIN_SEAM_DEVIATIONS * math.sqrt(np.count_nonzero(agreement)))


def _is_stretched_at_top(grey: Grey) -> bool:
    cap = grey[: round(len(grey) * POLAR_CAP_DEG / 180)]
    # Medians, so that one slanting line, such as the border of a scan, counts for little.
    across_rows = np.median(np.abs(_without_level_lines(np.diff(cap, axis=0))))
    along_rows = np.median(np.abs(np.diff(cap, axis=1)))
    return bool(across_rows >= max(MIN_POLAR_STRETCH * along_rows, MIN_POLAR_DETAIL))


def _without_level_lines(derivative: Grey) -> Grey:
    """Drops what a whole row has in common. A horizon or a letterbox crosses any photo."""
    own = np.abs(derivative - np.median(derivative, axis=1, keepdims=True))
    return np.asarray(derivative.clip(-own, own))
