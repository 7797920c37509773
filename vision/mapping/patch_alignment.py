"""Aligns a small template with an image, under an affine warp and a change of exposure.

The method is inverse compositional Lucas-Kanade (Baker and Matthews 2004). Its settings are
constants rather than options, because the kernel is unrolled and vectorised for them.
"""

import math

import numpy as np
from numpy.typing import NDArray

from slackwater.vision.arrays import Floats
from slackwater.vision.jit.kernels import kernel, reduction, subroutine

RADIUS = 5
SIDE = 2 * RADIUS + 1
AREA = SIDE * SIDE
TEMPLATE_SIDE = SIDE + 2  # with a border for the gradients
MAX_STEPS = 10
CONVERGED_PX = 0.02  # a smaller shift ends the iteration
# Samples whose variance is below this share of their sum of squares are blank: only their rounding
# errors would correlate.
BLANK_SHARE = 1e-5
MARGIN = 0.01  # keeps a sample's four pixels inside the image, whatever the rounding
# Damps the warp's linear part where the texture does not fix it, relative to the squared gradients.
AFFINE_DAMPING = 0.3

# The kernel works on a table with a column for each pixel of the patch, padded to whole vectors.
LANES = 128
# The table's first rows are the steepest-descent images, one for each unknown: the exposure's bias
# and gain, the four entries of the warp's linear part, and its shift.
UNKNOWNS = 8
BIAS, GAIN, LINEAR, SHIFT_X, SHIFT_Y = 0, 1, 2, 6, 7
# The other rows hold the image's samples, the pixels' offsets, and the bilinear weights.
SAMPLES, X, Y, FRACTION_X, FRACTION_Y = range(UNKNOWNS, UNKNOWNS + 5)

Pixels = NDArray[np.uint8]
Table = NDArray[np.float32]
Warp = tuple[float, float, float, float, float, float]


def cut_templates(image: Pixels, pixels: NDArray[np.intp]) -> Pixels:
    """Returns the (n, TEMPLATE_SIDE, TEMPLATE_SIDE) templates around (n, 2) pixels."""
    offsets = np.arange(-RADIUS - 1, RADIUS + 2)
    rows = (pixels[:, 1, None] + offsets).clip(0, image.shape[0] - 1)
    columns = (pixels[:, 0, None] + offsets).clip(0, image.shape[1] - 1)
    return np.asarray(image[rows[:, :, None], columns[:, None, :]])


def align(image: Pixels, templates: Pixels, warps: Floats) -> tuple[Floats, Floats]:
    """Refines (n, 2, 3) warps, from a template's offsets to pixel indices, in place.

    Returns each template's normalised cross-correlation, which is -1 on failure, and the variance
    of its position in its own pixels squared.
    """
    correlation, variance = np.full(len(warps), -1.0), np.zeros(len(warps))
    table = np.zeros((FRACTION_Y + 1, LANES), np.float32)
    table[BIAS, :AREA] = 1
    table[Y, :AREA], table[X, :AREA] = np.indices((SIDE, SIDE)).reshape(2, -1) - RADIUS
    scratch = table, np.empty(LANES, np.uint32), np.zeros((UNKNOWNS, UNKNOWNS)), np.zeros(UNKNOWNS)
    rows, columns = image.shape
    _align(image.ravel(), rows, columns, templates, warps, correlation, variance, *scratch)
    return correlation, variance


@kernel
def _align(
    pixels: Pixels,
    rows: int,
    columns: int,
    templates: Pixels,
    warps: Floats,
    correlation: Floats,
    variance: Floats,
    table: Table,
    words: NDArray[np.uint32],
    factor: Floats,
    step: Floats,
) -> None:
    for index in range(len(warps)):
        mean = _tabulate_template(templates, index, table)
        _factorise(table, factor)
        template_energy, ncc = _dot(table, GAIN, GAIN), -1.0
        a, b, u = warps[index, 0, 0], warps[index, 0, 1], warps[index, 0, 2]
        c, d, v = warps[index, 1, 0], warps[index, 1, 1], warps[index, 1, 2]
        for _ in range(MAX_STEPS):
            reach_x = RADIUS * (abs(a) + abs(b)) + MARGIN
            reach_y = RADIUS * (abs(c) + abs(d)) + MARGIN
            if not (reach_x <= u < columns - 1 - reach_x and reach_y <= v < rows - 1 - reach_y):
                ncc = -1.0
                break
            _sample(pixels, columns, (a, b, u, c, d, v), mean, table, words)
            for unknown in range(UNKNOWNS):
                step[unknown] = _dot(table, unknown, SAMPLES)
            energy = _dot(table, SAMPLES, SAMPLES)
            centred_energy = energy - step[BIAS] * step[BIAS] / AREA
            if centred_energy <= BLANK_SHARE * energy:
                ncc = -1.0
                break
            ncc = step[GAIN] / math.sqrt(centred_energy * template_energy)

            _solve(factor, step)
            # Compose the warp [[a, b, u], [c, d, v]] with the inverse of [[p, q, x], [r, s, y]].
            inverse_gain = 1 / step[GAIN]
            p, q = 1 + step[LINEAR] * inverse_gain, step[LINEAR + 1] * inverse_gain
            r, s = step[LINEAR + 2] * inverse_gain, 1 + step[LINEAR + 3] * inverse_gain
            x, y = step[SHIFT_X] * inverse_gain, step[SHIFT_Y] * inverse_gain
            inverse_det = 1 / (p * s - q * r)
            a, b = (a * s - b * r) * inverse_det, (b * p - a * q) * inverse_det
            c, d = (c * s - d * r) * inverse_det, (d * p - c * q) * inverse_det
            u, v = u - a * x - b * y, v - c * x - d * y
            if x * x + y * y < CONVERGED_PX * CONVERGED_PX:
                break

        warps[index, 0, 0], warps[index, 0, 1], warps[index, 0, 2] = a, b, u
        warps[index, 1, 0], warps[index, 1, 1], warps[index, 1, 2] = c, d, v
        # The position's variance is the noise times the trace of the last 2 x 2 block of the
        # inverse normal matrix.
        noise = template_energy * (1 - ncc * ncc) / (AREA - UNKNOWNS)
        x, y = factor[SHIFT_X, SHIFT_X], factor[SHIFT_Y, SHIFT_Y]
        skew = factor[SHIFT_Y, SHIFT_X] * x
        correlation[index], variance[index] = ncc, noise * (x * x + (1 + skew * skew) * y * y)


@subroutine
def _tabulate_template(templates: Pixels, index: int, table: Table) -> np.float32:
    """Fills in a template's steepest-descent images, and returns its mean.

    The mean is subtracted from all values, which leaves float32 enough digits.
    """
    half = np.float32(0.5)
    for row in range(SIDE):
        for column in range(SIDE):
            at = row * SIDE + column
            table[GAIN, at] = templates[index, row + 1, column + 1]
            right, left = templates[index, row + 1, column + 2], templates[index, row + 1, column]
            below, above = templates[index, row + 2, column + 1], templates[index, row, column + 1]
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
    """Samples the image bilinearly under the warp, into the table's `SAMPLES` row.

    `words` first holds each sample's pixel index, and then its four pixels packed into bytes. That
    way, every loop but the one that reads pixels is vectorised.
    """
    a, b, c, d = np.float32(warp[0]), np.float32(warp[1]), np.float32(warp[3]), np.float32(warp[4])
    # Positions are taken relative to a whole pixel, so that float32 is precise enough.
    middle = int(warp[5]) * columns + int(warp[2])
    u, v = np.float32(warp[2] - int(warp[2])), np.float32(warp[5] - int(warp[5]))
    for at in range(LANES):
        x, y = a * table[X, at] + b * table[Y, at] + u, c * table[X, at] + d * table[Y, at] + v
        column, row = np.floor(x), np.floor(y)
        table[FRACTION_X, at], table[FRACTION_Y, at] = x - column, y - row
        words[at] = middle + np.int32(row) * np.int32(columns) + np.int32(column)
    one, down = np.uint64(1), np.uint64(columns)
    for at in range(AREA):
        above = np.uint64(words[at])
        top = np.uint16(pixels[above]) | np.uint16(pixels[above + one]) << 8
        bottom = np.uint16(pixels[above + down]) | np.uint16(pixels[above + down + one]) << 8
        words[at] = top | bottom << 16
    for at in range(LANES):
        left, right = _byte(words[at], 0), _byte(words[at], 1)
        left += table[FRACTION_Y, at] * (_byte(words[at], 2) - left)
        right += table[FRACTION_Y, at] * (_byte(words[at], 3) - right)
        value = left + table[FRACTION_X, at] * (right - left)
        table[SAMPLES, at] = (value - mean) * table[BIAS, at]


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
    """Writes the Cholesky factor of the normal matrix, with its diagonal inverted.

    A template without texture gives NaN, which fails the later comparisons, so it is rejected.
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
    """Solves the normal equations in place: `step` comes in as their right side."""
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
