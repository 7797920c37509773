"""SIFT's detector: blobs are the extrema of the differences of Gaussians.

The differences are computed as they are needed, and never stored. A level is one blurred image, and
a layer is the difference of two adjacent levels. The kernels index an octave as one flat array, in
which `plane` is the number of pixels in a level.
"""

import numpy as np
from numpy.typing import NDArray

from slackwater.vision.features.sift_pyramid import Octave
from slackwater.vision.jit.kernels import kernel, subroutine

BORDER = 4  # pixels; nearer the edge, the blur's mirrored padding distorts the values
MAX_CURVATURE_RATIO = 10  # a more elongated blob is an edge, poorly located (Lowe 2004)
MAX_SHIFT = 1.0  # pixels; a parabola that peaks beyond the 3 x 3 pixels of its fit is unreliable


def find_extrema(octave: Octave, threshold: float) -> NDArray[np.float64]:
    """The blobs as (n, 4): x, y, level and strength. The first pixel's centre is (0.5, 0.5)."""
    count, rows, columns = octave.levels.shape
    pixels, plane = octave.levels.reshape(-1), rows * columns
    flags = np.zeros(plane, np.bool_)
    inner = flags.reshape(rows, columns)
    found = []
    for layer in range(1, count - 2):
        _flag_extrema(pixels, layer * plane, plane, columns, np.float32(threshold), flags)
        inner[:, :BORDER] = inner[:, -BORDER:] = False
        offsets = np.flatnonzero(flags)
        fits = np.zeros((len(offsets), 4))
        _fit_peaks(pixels, layer * plane, plane, columns, offsets, fits)
        fits[:, 2] += octave.first_level + layer
        found.append(fits[fits[:, 3] > 0])
    extrema = np.concatenate(found)
    extrema[:, :2] = extrema[:, :2] * octave.step + 0.5
    return extrema


@subroutine
def _difference(pixels: NDArray[np.float32], at: int, plane: int) -> np.float32:
    # An unsigned index needs no test for a negative value, which would stop vectorising.
    return pixels[np.uint64(at + plane)] - pixels[np.uint64(at)]  # type: ignore[no-any-return]


@subroutine
def _widen(low: np.float32, high: np.float32, value: np.float32) -> tuple[np.float32, np.float32]:
    """Extends the interval from `low` to `high` so that it includes `value`."""
    # Unlike min and max, which must handle NaN, these conditionals are one instruction each.
    return (low if low < value else value), (high if high > value else value)


@kernel
def _flag_extrema(
    pixels: NDArray[np.float32],
    start: int,
    plane: int,
    columns: int,
    threshold: np.float32,
    flags: NDArray[np.bool_],
) -> None:
    """Flags the pixels more extreme than the threshold and their 8 + 2 nearest neighbours.

    Eight are in the same layer, one is above and one below. `_fit_peaks` tests the other 16.
    """
    for offset in range(BORDER * columns, plane - BORDER * columns):
        at = start + offset
        low, high = _widen(-threshold, threshold, _difference(pixels, at - plane, plane))
        low, high = _widen(low, high, _difference(pixels, at + plane, plane))
        low, high = _widen(low, high, _difference(pixels, at - columns - 1, plane))
        low, high = _widen(low, high, _difference(pixels, at - columns, plane))
        low, high = _widen(low, high, _difference(pixels, at - columns + 1, plane))
        low, high = _widen(low, high, _difference(pixels, at - 1, plane))
        low, high = _widen(low, high, _difference(pixels, at + 1, plane))
        low, high = _widen(low, high, _difference(pixels, at + columns - 1, plane))
        low, high = _widen(low, high, _difference(pixels, at + columns, plane))
        low, high = _widen(low, high, _difference(pixels, at + columns + 1, plane))
        value = _difference(pixels, at, plane)
        flags[np.uint64(offset)] = (value < low) | (value > high)


@subroutine
def _has_more_extreme_neighbour(
    pixels: NDArray[np.float32], at: int, plane: int, columns: int, value: np.float32
) -> bool:
    """Whether any of the nine differences around `at` is more extreme than `value`."""
    for row in range(-1, 2):
        for column in range(-1, 2):
            if (_difference(pixels, at + row * columns + column, plane) - value) * value > 0:
                return True
    return False


@kernel
def _fit_peaks(
    pixels: NDArray[np.float32],
    start: int,
    plane: int,
    columns: int,
    offsets: NDArray[np.intp],
    fits: NDArray[np.float64],
) -> None:
    """Fits a parabola at each offset. If it is a blob, writes x, y, layer shift and strength."""
    for index in range(len(offsets)):
        at = start + offsets[index]
        value = _difference(pixels, at, plane)
        if _has_more_extreme_neighbour(
            pixels, at + plane, plane, columns, value
        ) or _has_more_extreme_neighbour(pixels, at - plane, plane, columns, value):
            continue
        left, right = _difference(pixels, at - 1, plane), _difference(pixels, at + 1, plane)
        up, down = (
            _difference(pixels, at - columns, plane),
            _difference(pixels, at + columns, plane),
        )
        dx, dy = (right - left) / 2, (down - up) / 2
        xx, yy = left + right - 2.0 * value, up + down - 2.0 * value
        xy = (
            _difference(pixels, at + columns + 1, plane)
            - _difference(pixels, at + columns - 1, plane)
            - _difference(pixels, at - columns + 1, plane)
            + _difference(pixels, at - columns - 1, plane)
        ) / 4
        determinant, trace = xx * yy - xy * xy, xx + yy
        if trace * trace * MAX_CURVATURE_RATIO >= (MAX_CURVATURE_RATIO + 1) ** 2 * determinant:
            continue
        x, y = (xy * dy - yy * dx) / determinant, (xy * dx - xx * dy) / determinant
        if abs(x) > MAX_SHIFT or abs(y) > MAX_SHIFT:
            continue
        finer = _difference(pixels, at - plane, plane)
        coarser = _difference(pixels, at + plane, plane)
        fits[index, 0] = offsets[index] % columns + x
        fits[index, 1] = offsets[index] // columns + y
        fits[index, 2] = (finer - coarser) / (2 * (finer + coarser - 2.0 * value))
        fits[index, 3] = abs(value + (dx * x + dy * y) / 2)
