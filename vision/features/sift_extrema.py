"""Blobs: extrema of the differences of Gaussians, which are taken as they are needed."""

import numpy as np
from numpy.typing import NDArray

from slackwater.vision.features.sift_pyramid import Octave
from slackwater.vision.jit.kernels import kernel, subroutine

BORDER = 4  # pixels, in which the blur has seen too much of its own mirror image
MAX_CURVATURE_RATIO = 10  # a longer blob is an edge, along which it slides (Lowe 2004)
MAX_SHIFT = 1.0  # pixels; a fit that peaks outside its own samples is not to be trusted


def find_extrema(octave: Octave, threshold: float) -> NDArray[np.float64]:
    """(n, 4): x and y in the image, whose first centre is (0.5, 0.5), level, and strength."""
    count, rows, columns = octave.levels.shape
    pixels, plane = octave.levels.reshape(-1), rows * columns
    flags = np.zeros(plane, np.bool_)
    inner = flags.reshape(rows, columns)
    found = []
    for layer in range(1, count - 2):
        _flag_extrema(pixels, layer * plane, plane, columns, np.float32(threshold), flags)
        inner[:, :BORDER] = inner[:, -BORDER:] = False
        places = np.flatnonzero(flags)
        fits = np.zeros((len(places), 4))
        _fit_peaks(pixels, layer * plane, plane, columns, places, fits)
        fits[:, 2] += octave.first_level + layer
        found.append(fits[fits[:, 3] > 0])
    extrema = np.concatenate(found)
    extrema[:, :2] = extrema[:, :2] * octave.step + 0.5
    return extrema


@subroutine
def _difference(pixels: NDArray[np.float32], at: int, plane: int) -> np.float32:
    # An unsigned index needs no test for wrapping, which would stop vectorising.
    return pixels[np.uint64(at + plane)] - pixels[np.uint64(at)]  # type: ignore[no-any-return]


@subroutine
def _widen(low: np.float32, high: np.float32, value: np.float32) -> tuple[np.float32, np.float32]:
    # Unlike min and max, which mind NaN, these are one instruction each.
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
    """Compares each pixel with the eight around it, and with itself a layer up and down."""
    for place in range(BORDER * columns, plane - BORDER * columns):
        at = start + place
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
        flags[np.uint64(place)] = (value < low) | (value > high)


@subroutine
def _is_outdone(
    pixels: NDArray[np.float32], at: int, plane: int, columns: int, value: np.float32
) -> bool:
    """Whether any of the nine differences around `at` lies further out than `value`."""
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
    places: NDArray[np.intp],
    fits: NDArray[np.float64],
) -> None:
    """Writes column, row, shift in layers and strength, for those places that are blobs."""
    for index in range(len(places)):
        at = start + places[index]
        value = _difference(pixels, at, plane)
        if _is_outdone(pixels, at + plane, plane, columns, value) or _is_outdone(
            pixels, at - plane, plane, columns, value
        ):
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
        fits[index, 0] = places[index] % columns + x
        fits[index, 1] = places[index] // columns + y
        fits[index, 2] = (finer - coarser) / (2 * (finer + coarser - 2.0 * value))
        fits[index, 3] = abs(value + (dx * x + dy * y) / 2)
