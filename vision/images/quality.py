"""Judging blur, clipping and lack of texture.

A photo is as usable as its best parts: an object on black, or a sharp subject before a blurred
background, matches well. So blur and texture are measured by tile, and relative to contrast.
"""

import math
from typing import Literal

import cv2
import numpy as np
from cv2.typing import MatLike
from numpy.typing import NDArray

Verdict = Literal["good", "suspect", "reject"]
Tiles = NDArray[np.float64]

# Reducing this far averages a sensor's noise away, which would otherwise pass for detail.
MEASURED_SIDE = 320
TILE = 32
# A tile's root mean square Laplacian, in grey levels, that noise and rounding do not reach.
MIN_DETAIL = 2.0
SHARPEST_TILES = 3
BLACK, WHITE = 5, 250

# Each is (suspect, reject). A rejected photo is one that matching could do nothing with.
# Sharpness is detail over that at a quarter of the size: over 0.4 in a sharp photo, and towards
# 1/16 with blur. These limits are a Gaussian blur of about 0.35% and 1.1% of the longest side.
MIN_SHARPNESS = (0.25, 0.15)
MIN_TEXTURED_SHARE = (0.1, 0.005)
MAX_CLIPPED_SHARE = (0.85, 0.995)


def judge(grey: NDArray[np.uint8]) -> tuple[Verdict, tuple[str, ...]]:
    """The verdict on a (rows, columns) image, and its reasons."""
    small = _reduced(grey)
    if min(small.shape) < TILE:
        return "reject", ("too small or narrow to match",)
    full, half, quarter, eighth = _detail_by_level(small)
    textured = float(np.mean(quarter >= MIN_DETAIL))
    black, white = float(np.mean(small <= BLACK)), float(np.mean(small >= WHITE))
    soft = _sharpness(full, quarter) < MIN_SHARPNESS[0]
    # Where blur is this wide, only noise is left at the measured size.
    smeared = _sharpness(half, eighth) < MIN_SHARPNESS[1]
    severities = {
        "blurred": 2 if smeared else int(soft),
        "almost no texture": sum(textured < limit for limit in MIN_TEXTURED_SHARE),
        "underexposed": sum(black > limit for limit in MAX_CLIPPED_SHARE),
        "overexposed": sum(white > limit for limit in MAX_CLIPPED_SHARE),
    }
    verdicts: tuple[Verdict, ...] = ("good", "suspect", "reject")
    return verdicts[max(severities.values())], tuple(filter(severities.get, severities))


def _sharpness(fine: Tiles, coarse: Tiles) -> float:
    """Of the sharpest tiles. Without any texture, there is no telling."""
    textured = coarse >= max(MIN_DETAIL, coarse.max() / 4)
    ratios = np.sort(fine[textured] / coarse[textured])
    return float(ratios[-SHARPEST_TILES:].mean()) if len(ratios) else math.inf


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
