"""Judging blur, clipping and lack of texture.

A photo is as usable as its best parts: an object on black, or a sharp subject before a blurred
background, matches well. So blur and texture are measured by tile, and relative to contrast.
A tile's detail is its root mean square Laplacian, in grey levels.
"""

import math
from typing import Literal, NamedTuple

import cv2
import numpy as np
from cv2.typing import MatLike
from numpy.typing import NDArray

Grade = Literal["good", "suspect", "reject"]
"""A rejected photo is one that matching could do nothing with."""
Tiles = NDArray[np.float64]
"""(rows, columns): the detail of each tile."""

# Reducing to this size averages a sensor's noise away, which would otherwise pass for detail.
MEASURED_SIDE = 320
TILE = 32


class QualityOptions(NamedTuple):
    """The limits at which a photo becomes suspect, or is rejected."""

    min_detail: float = 2.0
    """A tile with this much detail is textured. Noise and rounding alone give less."""
    sharpest_tiles: int = 3
    """Sharpness is the mean over this many tiles."""
    suspect_sharpness: float = 0.25
    """The sharpness left by a Gaussian blur of about 0.35% of the longest side.

    Sharpness is the detail at one image size divided by the detail at a quarter of that size. It
    exceeds 0.4 in a sharp photo, and falls towards 1/16 with blur.
    """
    reject_sharpness: float = 0.15
    """The sharpness left by a Gaussian blur of about 1.1% of the longest side."""
    suspect_textured_share: float = 0.1
    reject_textured_share: float = 0.005
    """A photo is suspect, or rejected, if a smaller share of its tiles is textured."""
    black: int = 5
    white: int = 250
    """A pixel at or beyond either grey level is clipped."""
    suspect_clipped_share: float = 0.85
    reject_clipped_share: float = 0.995


_DEFAULTS = QualityOptions()


def judge(
    grey: NDArray[np.uint8], options: QualityOptions = _DEFAULTS
) -> tuple[Grade, tuple[str, ...]]:
    """The grade of a (rows, columns) image, and the faults that were found."""
    small = _reduced(grey)
    if min(small.shape) < TILE:
        return "reject", ("too small or narrow to match",)
    levels = _detail_by_level(small)
    grades = {
        "blurred": _grade_blur(levels, options),
        "almost no texture": _grade_texture(levels[2], options),
        "underexposed": _grade_clipping(float(np.mean(small <= options.black)), options),
        "overexposed": _grade_clipping(float(np.mean(small >= options.white)), options),
    }
    faults = tuple(fault for fault, grade in grades.items() if grade != "good")
    if "reject" in grades.values():
        return "reject", faults
    return "suspect" if faults else "good", faults


def _grade_blur(levels: list[Tiles], options: QualityOptions) -> Grade:
    full, half, quarter, eighth = levels
    # A blur that is wide enough to reject leaves only noise at full size, so use the half size.
    if _sharpness(half, eighth, options) < options.reject_sharpness:
        return "reject"
    return "suspect" if _sharpness(full, quarter, options) < options.suspect_sharpness else "good"


def _grade_texture(detail: Tiles, options: QualityOptions) -> Grade:
    share = float(np.mean(detail >= options.min_detail))
    if share < options.reject_textured_share:
        return "reject"
    return "suspect" if share < options.suspect_textured_share else "good"


def _grade_clipping(share: float, options: QualityOptions) -> Grade:
    if share > options.reject_clipped_share:
        return "reject"
    return "suspect" if share > options.suspect_clipped_share else "good"


def _sharpness(fine: Tiles, coarse: Tiles, options: QualityOptions) -> float:
    """Fine over coarse detail in the sharpest tiles. Infinite if no tile has any texture."""
    textured = coarse >= max(options.min_detail, coarse.max() / 4)
    ratios = np.sort(fine[textured] / coarse[textured])
    return float(ratios[-options.sharpest_tiles :].mean()) if len(ratios) else math.inf


def _detail_by_level(image: MatLike) -> list[Tiles]:
    """The root mean square Laplacian of each tile, at full, half, quarter and eighth size."""
    rows, columns = (side // TILE for side in image.shape)
    levels = []
    for tile in (TILE, TILE // 2, TILE // 4, TILE // 8):
        image = _resized(image, columns * tile, rows * tile)
        squares = np.square(cv2.Laplacian(image, cv2.CV_32F), dtype=np.float64)
        levels.append(np.sqrt(squares.reshape(rows, tile, columns, tile).mean(axis=(1, 3))))
    return levels


def _reduced(grey: MatLike) -> MatLike:
    # Halving is many times cheaper than resampling by any other factor.
    while max(grey.shape) >= 4 * MEASURED_SIDE and min(grey.shape) >= 2:
        rows, columns = (side // 2 for side in grey.shape)
        grey = _resized(grey[: 2 * rows, : 2 * columns], columns, rows)
    shrink = min(MEASURED_SIDE / max(grey.shape), 1)
    size = (max(round(side * shrink), 1) for side in grey.shape[::-1])
    return _resized(grey.astype(np.float32), *size)


def _resized(image: MatLike, columns: int, rows: int) -> MatLike:
    return cv2.resize(image, (columns, rows), interpolation=cv2.INTER_AREA)
