"""Mapping 16-bit, 32-bit or float pixels to 8 bits, so that the scene fills the grey scale.

An ordinary photo is only scaled. A sensor's own counts or temperatures, as from a thermal camera,
span a narrow and unknown range, which is stretched. Each image is mapped from its own pixels alone,
so that adding a photo changes no other. Float temporaries are made row by row, to save memory.
"""

import math
from typing import TypeVar

import cv2
import numpy as np
from numpy.typing import NDArray

Values = NDArray[np.float32]
Scalar = TypeVar("Scalar", bound=np.generic)

# An image's spread is the fewest 8-bit levels that hold this share of its pixels. Near-black and
# near-white pixels do not count, so that an object on a plain backdrop is judged by itself.
SPREAD_SHARE = 0.9
CLIPPED_LEVELS = 8
# Photos have a spread of 100 to 200 levels, and even a dim or hazy one has this many.
MIN_PHOTO_SPREAD = 40
# An image that leaves the upper bits unused was not made to be looked at. It is only scaled if a
# stretch would gain little.
MIN_SENSOR_SPREAD = 96

# The share of the pixels at each end that a stretch clips.
TAIL_SHARE = 0.001
# The stretch is linear, except that no one of these many quantile steps gets more than the given
# share of the grey scale. So the gap to a fire, a cold sky or a no-data value takes little of it.
QUANTILE_STEPS = 256
MAX_STEP_SHARE = 1 / 32
# A pixel is hot or dead if it differs from its neighbours by this many times the scene's range.
DEFECT_RANGES = 2

_MAX_SAMPLES = 2**18
_NO_DATA = -1e30  # stands in for NaN and infinity, and is far from overflowing a float32


def looks_like_a_photo(upper_bytes: NDArray[np.uint8]) -> bool:
    """Whether the upper 8 bits of a 16-bit image show it well as they are."""
    return _spread(_sample(upper_bytes)) >= MIN_PHOTO_SPREAD


def to_8_bits(deep: NDArray[np.generic]) -> NDArray[np.uint8]:
    """Maps (rows, columns) grey or (rows, columns, 3) colour. The channels share one curve."""
    if deep.dtype.kind == "u" and deep.itemsize == 2:
        upper_bytes = (deep.astype(np.uint16) >> 8).astype(np.uint8)
        if looks_like_a_photo(upper_bytes):
            return upper_bytes
    values = deep.astype(np.float32)
    for row in values:
        row[~(np.abs(row) < -_NO_DATA)] = _NO_DATA
    _repair_defects(values)
    knots, levels = _stretch(values)
    # A sensor fills a whole number of bits, and floats usually end at 1.
    white = 2.0 ** math.ceil(math.log2(knots[-1])) if knots[-1] > 0 else 1.0
    if knots[0] >= 0 and _spread(_scaled(_sample(values), white)) >= MIN_SENSOR_SPREAD:
        return np.array([_scaled(row, white) for row in values])
    if levels[-1] == 0:
        return np.zeros(values.shape, np.uint8)
    levels *= 255 / levels[-1]
    return np.array([np.interp(row, knots, levels).round().astype(np.uint8) for row in values])


def _repair_defects(values: Values) -> None:
    """Replaces hot and dead pixels in place. They would be features that stand still."""
    median = np.asarray(cv2.medianBlur(values, 3), np.float32)
    _, levels = _stretch(median)
    for row, smooth in zip(values, median, strict=True):
        np.copyto(row, smooth, where=np.abs(row - smooth) > DEFECT_RANGES * levels[-1])


def _stretch(values: Values) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Quantiles of the values, and where each lies above the first once wide gaps are closed."""
    shares = np.linspace(TAIL_SHARE, 1 - TAIL_SHARE, QUANTILE_STEPS + 1)
    knots = np.quantile(_sample(values), shares, method="nearest").astype(np.float64)
    steps = np.diff(knots)
    limit = np.median(steps[steps > 0]) if steps.any() else 0.0
    # The limit is a share of the sum of the limited steps, so it is raised until it settles.
    while (higher := MAX_STEP_SHARE * np.minimum(steps, limit).sum()) > 1.01 * limit:
        limit = higher
    return knots, np.concatenate([[0], np.minimum(steps, limit).cumsum()])


def _scaled(values: Values, white: float) -> NDArray[np.uint8]:
    return np.asarray(values.clip(0, white * 255 / 256) * (256 / white), np.uint8)


def _spread(pixels: NDArray[np.uint8]) -> int:
    counts = np.bincount(pixels.ravel(), minlength=256)[CLIPPED_LEVELS:-CLIPPED_LEVELS]
    held = np.sort(counts)[::-1].cumsum()
    return int(np.count_nonzero(held < SPREAD_SHARE * held[-1])) + 1


def _sample(pixels: NDArray[Scalar]) -> NDArray[Scalar]:
    stride = math.ceil(math.sqrt(pixels.size / _MAX_SAMPLES))
    return pixels[::stride, ::stride]
