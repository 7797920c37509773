"""Aligns a small patch of one photo with another, under an affine warp and a change of exposure.

It is inverse compositional Lucas-Kanade (Baker and Matthews 2004).
"""

import math

import numpy as np
from numpy.typing import NDArray

from slackwater.kinds.compiling import kernel, subroutine
from slackwater.kinds.mapping.arrays import Floats

RADIUS = 5
SIDE = 2 * RADIUS + 1
AREA = SIDE * SIDE
MAX_STEPS = 10
CONVERGED_PX = 0.02
# Holds the warp's linear part where the texture does not, as a share of the texture's strength.
AFFINE_DAMPING = 0.3

Pixels = NDArray[np.uint8]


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
    scratch = np.zeros((AREA, 8)), np.zeros((8, 8)), np.zeros(8)
    _align(np.ascontiguousarray(image), patches, warps, correlation, variance, *scratch)
    return correlation, variance


@subroutine
def _between(image: Pixels, x: float, y: float) -> float:
    """Bilinear. Unsigned indices spare numba its test for negative ones."""
    column, row, one = np.uint32(x), np.uint32(y), np.uint32(1)
    x, y = x - column, y - row
    upper = image[row, column] * (1 - x) + image[row, column + one] * x
    lower = image[row + one, column] * (1 - x) + image[row + one, column + one] * x
    return float(upper * (1 - y) + lower * y)


@subroutine
def _fill_basis(patch: Pixels, basis: Floats) -> None:
    """Its columns are the patch's changes with bias, gain, linear part and shift."""
    for i in range(SIDE):
        for j in range(SIDE):
            k, x, y = i * SIDE + j, float(j - RADIUS), float(i - RADIUS)
            gx = 0.5 * (float(patch[i + 1, j + 2]) - float(patch[i + 1, j]))
            gy = 0.5 * (float(patch[i + 2, j + 1]) - float(patch[i, j + 1]))
            basis[k, 0], basis[k, 1] = 1.0, float(patch[i + 1, j + 1])
            basis[k, 2], basis[k, 3], basis[k, 4], basis[k, 5] = gx * x, gx * y, gy * x, gy * y
            basis[k, 6], basis[k, 7] = gx, gy


@subroutine
def _multiply_columns(basis: Floats, products: Floats) -> None:
    """Fills at least the lower triangle of `basis.T @ basis`, in tiles of two by four."""
    for i in range(0, 8, 2):
        for j in range(0, i + 1, 4):
            a = b = c = d = e = f = g = h = 0.0
            for k in range(AREA):
                one, other = basis[k, i], basis[k, i + 1]
                p, q, r, s = basis[k, j], basis[k, j + 1], basis[k, j + 2], basis[k, j + 3]
                a, b, c, d = a + one * p, b + one * q, c + one * r, d + one * s
                e, f, g, h = e + other * p, f + other * q, g + other * r, h + other * s
            upper, lower = products[i], products[i + 1]
            upper[j], upper[j + 1], upper[j + 2], upper[j + 3] = a, b, c, d
            lower[j], lower[j + 1], lower[j + 2], lower[j + 3] = e, f, g, h


@kernel
def _align(
    image: Pixels,
    patches: Pixels,
    warps: Floats,
    correlation: Floats,
    variance: Floats,
    basis: Floats,
    factor: Floats,
    step: Floats,
) -> None:
    for index in range(len(warps)):
        _fill_basis(patches[index], basis)
        _multiply_columns(basis, factor)
        total, spread = factor[1, 0], factor[1, 1] - factor[1, 0] * factor[1, 0] / AREA
        for i in range(2, 6):
            factor[i, i] += AFFINE_DAMPING * (factor[6, 6] + factor[7, 7])
        # Cholesky. A patch without texture gives NaN here, and then fails every test below.
        for i in range(8):
            for j in range(i + 1):
                value = factor[i, j]
                for k in range(j):
                    value -= factor[i, k] * factor[j, k]
                factor[i, j] = math.sqrt(value) if i == j else value / factor[j, j]

        a, b, u = warps[index, 0, 0], warps[index, 0, 1], warps[index, 0, 2]
        c, d, v = warps[index, 1, 0], warps[index, 1, 1], warps[index, 1, 2]
        for _ in range(MAX_STEPS):
            wide, high = RADIUS * (abs(a) + abs(b)), RADIUS * (abs(c) + abs(d))
            if not (
                wide <= u < image.shape[1] - 1 - wide and high <= v < image.shape[0] - 1 - high
            ):
                correlation[index] = -1.0
                break
            # `basis.T` times the warped pixels, summed in variables since those stay in registers.
            plain = squares = product = xx = xy = yx = yy = along_x = along_y = 0.0
            for i in range(SIDE):
                y, row_x, row_y = float(i - RADIUS), 0.0, 0.0
                for j in range(SIDE):
                    x, k = float(j - RADIUS), i * SIDE + j
                    value = _between(image, a * x + (b * y + u), c * x + (d * y + v))
                    by_x, by_y = basis[k, 6] * value, basis[k, 7] * value
                    plain, squares = plain + value, squares + value * value
                    product += basis[k, 1] * value
                    row_x, row_y, xx, yx = row_x + by_x, row_y + by_y, xx + by_x * x, yx + by_y * x
                along_x, along_y = along_x + row_x, along_y + row_y
                xy, yy = xy + row_x * y, yy + row_y * y
            step[0], step[1], step[2], step[3] = plain, product, xx, xy
            step[4], step[5], step[6], step[7] = yx, yy, along_x, along_y
            squares -= step[0] * step[0] / AREA
            likeness = (step[1] - step[0] * total / AREA) / math.sqrt(squares * spread)
            correlation[index] = likeness

            for i in range(8):
                for k in range(i):
                    step[i] -= factor[i, k] * step[k]
                step[i] /= factor[i, i]
            for i in range(7, 0, -1):
                for k in range(i + 1, 8):
                    step[i] -= factor[k, i] * step[k]
                step[i] /= factor[i, i]
            p, q, r, s = (
                1 + step[2] / step[1],
                step[3] / step[1],
                step[4] / step[1],
                1 + step[5] / step[1],
            )
            x, y, shrink = step[6] / step[1], step[7] / step[1], 1 / (p * s - q * r)
            a, b = (a * s - b * r) * shrink, (b * p - a * q) * shrink
            c, d = (c * s - d * r) * shrink, (d * p - c * q) * shrink
            u, v = u - a * x - b * y, v - c * x - d * y
            if x * x + y * y < CONVERGED_PX * CONVERGED_PX:
                break

        warps[index, 0, 0], warps[index, 0, 1], warps[index, 0, 2] = a, b, u
        warps[index, 1, 0], warps[index, 1, 1], warps[index, 1, 2] = c, d, v
        noise = spread * (1 - correlation[index] * correlation[index]) / (AREA - 8)
        skew = factor[7, 6] / factor[6, 6]
        across = 1 / (factor[6, 6] * factor[6, 6]) + (1 + skew * skew) / (
            factor[7, 7] * factor[7, 7]
        )
        variance[index] = noise * across
