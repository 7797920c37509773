"""Aligns a small patch of one photo with another, under an affine warp and a change of exposure.

It is inverse compositional Lucas-Kanade (Baker and Matthews 2004).
"""

import math

import numpy as np
from numpy.typing import NDArray

from slackwater.vision.arrays import Floats
from slackwater.vision.jit.kernels import kernel, reduction, subroutine

RADIUS = 5
SIDE = 2 * RADIUS + 1
AREA = SIDE * SIDE
MAX_STEPS = 10
CONVERGED_PX = 0.02
ROUNDING = 1e-5  # of a sum of squares; pixels that vary by less are blank, and correlate by chance
MARGIN = 0.01  # keeps a sample's four pixels inside the image, whatever the rounding
# Holds the warp's linear part where the texture does not, as a share of the texture's strength.
AFFINE_DAMPING = 0.3

LANES = 128  # the area, padded with zeros to whole vectors
# The rows of the kernel's table. The first are the patch's change with each unknown.
UNKNOWNS = 8
BIAS, GAIN, LINEAR, SHIFT_X, SHIFT_Y = 0, 1, 2, 6, 7
SAMPLES, X, Y, RIGHTWARD, DOWNWARD = range(UNKNOWNS, UNKNOWNS + 5)

Pixels = NDArray[np.uint8]
Table = NDArray[np.float32]
Warp = tuple[float, float, float, float, float, float]


def cut(image: Pixels, pixels: NDArray[np.intp]) -> Pixels:
    """The patches around (n, 2) pixels, with a border for their gradients."""
    offsets = np.arange(-RADIUS - 1, RADIUS + 2)
    rows = (pixels[:, 1, None] + offsets).clip(0, image.shape[0] - 1)
    columns = (pixels[:, 0, None] + offsets).clip(0, image.shape[1] - 1)
    return np.asarray(image[rows[:, :, None], columns[:, None, :]])


def align(image: Pixels, patches: Pixels, warps: Floats) -> tuple[Floats, Floats]:
    """Refines (n, 2, 3) warps, from a patch's offsets to the image's pixel indices, in place.

    Returns each one's correlation, or -1, and the variance of its position in the patch's pixels.
    """
    correlation, variance = np.full(len(warps), -1.0), np.zeros(len(warps))
    table = np.zeros((DOWNWARD + 1, LANES), np.float32)
    table[BIAS, :AREA] = 1
    table[Y, :AREA], table[X, :AREA] = np.indices((SIDE, SIDE)).reshape(2, -1) - RADIUS
    scratch = table, np.empty(LANES, np.uint32), np.zeros((UNKNOWNS, UNKNOWNS)), np.zeros(UNKNOWNS)
    rows, columns = image.shape
    _align(image.ravel(), rows, columns, patches, warps, correlation, variance, *scratch)
    return correlation, variance


@kernel
def _align(
    pixels: Pixels,
    rows: int,
    columns: int,
    patches: Pixels,
    warps: Floats,
    correlation: Floats,
    variance: Floats,
    table: Table,
    words: NDArray[np.uint32],
    factor: Floats,
    step: Floats,
) -> None:
    for index in range(len(warps)):
        mean = _tabulate(patches, index, table)
        _factorise(table, factor)
        spread, likeness = _dot(table, GAIN, GAIN), -1.0
        a, b, u = warps[index, 0, 0], warps[index, 0, 1], warps[index, 0, 2]
        c, d, v = warps[index, 1, 0], warps[index, 1, 1], warps[index, 1, 2]
        for _ in range(MAX_STEPS):
            wide, high = RADIUS * (abs(a) + abs(b)) + MARGIN, RADIUS * (abs(c) + abs(d)) + MARGIN
            if not (wide <= u < columns - 1 - wide and high <= v < rows - 1 - high):
                likeness = -1.0
                break
            _sample(pixels, columns, (a, b, u, c, d, v), mean, table, words)
            for unknown in range(UNKNOWNS):
                step[unknown] = _dot(table, unknown, SAMPLES)
            power = _dot(table, SAMPLES, SAMPLES)
            squares = power - step[BIAS] * step[BIAS] / AREA
            if squares <= ROUNDING * power:
                likeness = -1.0
                break
            likeness = step[GAIN] / math.sqrt(squares * spread)

            _solve(factor, step)
            dimming = 1 / step[GAIN]
            p, q = 1 + step[LINEAR] * dimming, step[LINEAR + 1] * dimming
            r, s = step[LINEAR + 2] * dimming, 1 + step[LINEAR + 3] * dimming
            x, y, shrink = step[SHIFT_X] * dimming, step[SHIFT_Y] * dimming, 1 / (p * s - q * r)
            a, b = (a * s - b * r) * shrink, (b * p - a * q) * shrink
            c, d = (c * s - d * r) * shrink, (d * p - c * q) * shrink
            u, v = u - a * x - b * y, v - c * x - d * y
            if x * x + y * y < CONVERGED_PX * CONVERGED_PX:
                break

        warps[index, 0, 0], warps[index, 0, 1], warps[index, 0, 2] = a, b, u
        warps[index, 1, 0], warps[index, 1, 1], warps[index, 1, 2] = c, d, v
        noise = spread * (1 - likeness * likeness) / (AREA - UNKNOWNS)
        x, y = factor[SHIFT_X, SHIFT_X], factor[SHIFT_Y, SHIFT_Y]
        skew = factor[SHIFT_Y, SHIFT_X] * x
        correlation[index], variance[index] = likeness, noise * (x * x + (1 + skew * skew) * y * y)


@subroutine
def _tabulate(patches: Pixels, index: int, table: Table) -> np.float32:
    """Returns the patch's mean. It is taken off all values, which leaves float32 enough digits."""
    half = np.float32(0.5)
    for row in range(SIDE):
        for column in range(SIDE):
            at = row * SIDE + column
            table[GAIN, at] = patches[index, row + 1, column + 1]
            right, left = patches[index, row + 1, column + 2], patches[index, row + 1, column]
            below, above = patches[index, row + 2, column + 1], patches[index, row, column + 1]
            table[SHIFT_X, at] = half * (np.float32(right) - np.float32(left))
            table[SHIFT_Y, at] = half * (np.float32(below) - np.float32(above))
    mean = np.float32(_dot(table, BIAS, GAIN) / AREA)
    for at in range(LANES):
        table[GAIN, at] -= mean * table[BIAS, at]
    for term in range(4):
        for at in range(LANES):
            table[LINEAR + term, at] = table[SHIFT_X + term // 2, at] * table[X + term % 2, at]
    return mean


@subroutine
def _sample(
    pixels: Pixels,
    columns: int,
    warp: Warp,
    mean: np.float32,
    table: Table,
    words: NDArray[np.uint32],
) -> None:
    """Bilinear samples under the warp. Apart from the loop that reads pixels, each vectorises."""
    a, b, c, d = np.float32(warp[0]), np.float32(warp[1]), np.float32(warp[3]), np.float32(warp[4])
    # Offsets from a whole pixel keep their digits in float32.
    middle = int(warp[5]) * columns + int(warp[2])
    u, v = np.float32(warp[2] - int(warp[2])), np.float32(warp[5] - int(warp[5]))
    for at in range(LANES):
        x, y = a * table[X, at] + b * table[Y, at] + u, c * table[X, at] + d * table[Y, at] + v
        column, row = np.floor(x), np.floor(y)
        table[RIGHTWARD, at], table[DOWNWARD, at] = x - column, y - row
        words[at] = middle + np.int32(row) * np.int32(columns) + np.int32(column)
    one, down = np.uint64(1), np.uint64(columns)
    for at in range(AREA):
        above = np.uint64(words[at])
        top = np.uint16(pixels[above]) | np.uint16(pixels[above + one]) << 8
        bottom = np.uint16(pixels[above + down]) | np.uint16(pixels[above + down + one]) << 8
        words[at] = top | bottom << 16
    for at in range(LANES):
        left, right = _byte(words[at], 0), _byte(words[at], 1)
        left += table[DOWNWARD, at] * (_byte(words[at], 2) - left)
        right += table[DOWNWARD, at] * (_byte(words[at], 3) - right)
        table[SAMPLES, at] = (left + table[RIGHTWARD, at] * (right - left) - mean) * table[BIAS, at]


@subroutine
def _byte(word: np.uint32, which: int) -> np.float32:
    return np.float32(np.uint8(word >> 8 * which))


@reduction
def _dot(table: Table, one: int, other: int) -> float:
    total = np.float32(0)
    for at in range(LANES):
        total += table[one, at] * table[other, at]
    return np.float64(total)


@subroutine
def _factorise(table: Table, factor: Floats) -> None:
    """Cholesky's factor of the normal matrix, with its diagonal inverted.

    A patch without texture gives NaN, and then fails every test.
    """
    damping = AFFINE_DAMPING * (_dot(table, SHIFT_X, SHIFT_X) + _dot(table, SHIFT_Y, SHIFT_Y))
    for i in range(UNKNOWNS):
        for j in range(i + 1):
            factor[i, j] = _dot(table, i, j) + (damping if LINEAR <= i == j < SHIFT_X else 0.0)
    for j in range(UNKNOWNS):
        for i in range(j, UNKNOWNS):
            value = factor[i, j]
            for k in range(j):
                value -= factor[i, k] * factor[j, k]
            factor[i, j] = 1 / math.sqrt(value) if i == j else value * factor[j, j]


@subroutine
def _solve(factor: Floats, step: Floats) -> None:
    for i in range(UNKNOWNS):
        value = step[i]
        for k in range(i):
            value -= factor[i, k] * step[k]
        step[i] = value * factor[i, i]
    for i in range(UNKNOWNS - 1, -1, -1):
        value = step[i]
        for k in range(UNKNOWNS - 1, i, -1):
            value -= factor[k, i] * step[k]
        step[i] = value * factor[i, i]
