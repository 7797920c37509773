"""The Gaussian scale space of SIFT (Lowe 2004), in one buffer.

Lowe doubles the image to reach its finest scales, which is three quarters of all the work. Here
the first octave has twice the layers instead, at the image's own resolution.

A level is one blurred image, and a layer is a difference of two levels that is searched for blobs.
A blur is a Gaussian's standard deviation, in pixels.
"""

import math
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

LAYERS = 3  # for each doubling of the blur
FINEST_BLUR = 0.8
MARGIN_LEVELS = 3  # searching n layers needs n + 2 differences, and so n + 3 levels
KERNEL_RADIUS = 3  # standard deviations
MIN_SIDE = 12  # pixels, of the smallest octave


@dataclass(frozen=True)
class Octave:
    levels: NDArray[np.float32]
    """(levels, rows, columns). Pixel (0, 0) has the same centre as the image's first pixel."""
    start: int
    """The offset of `levels` in the pyramid's buffer."""
    step: int
    """Image pixels per pixel of this octave."""
    first_level: int
    """The number of `levels[0]` in the whole pyramid, as `blur_of` counts levels."""


@dataclass(frozen=True)
class Pyramid:
    buffer: NDArray[np.float32]
    """All levels in one allocation, which malloc reuses for the next photo without page faults."""
    octaves: list[Octave]


def blur_of(level: NDArray[np.float64]) -> NDArray[np.float64]:
    """The blur of a level of the pyramid, in the image's pixels."""
    return FINEST_BLUR * np.exp2(level / LAYERS)


def level_of(blur: NDArray[np.float64]) -> NDArray[np.float64]:
    return LAYERS * np.log2(blur / FINEST_BLUR)


def build_pyramid(grey: NDArray[np.uint8]) -> Pyramid:
    pyramid = _allocate(*grey.shape)
    finer = None
    for octave in pyramid.octaves:
        levels = octave.levels
        blurs = blur_of(octave.first_level + np.arange(len(levels), dtype=np.float64)) / octave.step
        if finer is None:
            levels[1] = grey
            # The photo's own blur is taken as 0, where Lowe takes 0.5. So more blur is added, which
            # damps noise and JPEG blocks.
            _blur(levels[1], 0, blurs[0], levels[0])
        else:
            levels[:MARGIN_LEVELS] = finer[-MARGIN_LEVELS:, ::2, ::2]
        for at in range(1 if finer is None else MARGIN_LEVELS, len(levels)):
            _blur(levels[at - 1], blurs[at - 1], blurs[at], levels[at])
        finer = levels
    return pyramid


def _allocate(rows: int, columns: int) -> Pyramid:
    shapes: list[tuple[int, int, int]] = []
    while min(rows, columns) >= MIN_SIDE:
        shapes.append(((LAYERS if shapes else 2 * LAYERS) + MARGIN_LEVELS, rows, columns))
        rows, columns = -(-rows // 2), -(-columns // 2)
    buffer = np.empty(sum(map(math.prod, shapes)), np.float32)
    octaves, start, first_level = [], 0, 0
    for index, shape in enumerate(shapes):
        levels = buffer[start : start + math.prod(shape)].reshape(shape)
        octaves.append(Octave(levels, start, 2**index, first_level))
        start, first_level = start + levels.size, first_level + len(levels) - MARGIN_LEVELS
    return Pyramid(buffer, octaves)


def _blur(
    image: NDArray[np.float32], present: float, wanted: float, out: NDArray[np.float32]
) -> None:
    sigma = math.sqrt(wanted**2 - present**2)
    side = 2 * math.ceil(KERNEL_RADIUS * sigma) + 1
    cv2.GaussianBlur(image, (side, side), sigma, dst=out)
