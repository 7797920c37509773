"""Aligns a small patch of one photo with another, under an affine warp and a change of exposure.

It is inverse compositional Lucas-Kanade (Baker and Matthews 2004).
"""

import math

import numpy as np
from numpy.typing import NDArray

from slackwater.kinds.compiling import kernel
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
    """The columns of `basis` are the patch's changes with bias, gain, linear part and shift."""
    for index in range(len(warps)):
        for i in range(8):
            for j in range(8):
                factor[i, j] = 0.0
        for k in range(AREA):
            row, column = k // SIDE + 1, k % SIDE + 1
            x, y = float(column - RADIUS - 1), float(row - RADIUS - 1)
            gx = 0.5 * (
                float(patches[index, row, column + 1]) - float(patches[index, row, column - 1])
            )
            gy = 0.5 * (
                float(patches[index, row + 1, column]) - float(patches[index, row - 1, column])
            )
            basis[k, 0], basis[k, 1] = 1.0, float(patches[index, row, column])
            basis[k, 2], basis[k, 3], basis[k, 4], basis[k, 5] = gx * x, gx * y, gy * x, gy * y
            basis[k, 6], basis[k, 7] = gx, gy
            for i in range(8):
                for j in range(8):
                    factor[i, j] += basis[k, i] * basis[k, j]
        total, spread = factor[0, 1], factor[1, 1] - factor[0, 1] * factor[0, 1] / AREA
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
            for i in range(8):
                step[i] = 0.0
            squares = 0.0
            for k in range(AREA):
                x, y = float(k % SIDE - RADIUS), float(k // SIDE - RADIUS)
                x, y = a * x + b * y + u, c * x + d * y + v
                column, row = int(x), int(y)
                x, y = x - column, y - row
                upper = image[row, column] * (1 - x) + image[row, column + 1] * x
                lower = image[row + 1, column] * (1 - x) + image[row + 1, column + 1] * x
                value = upper * (1 - y) + lower * y
                squares += value * value
                for i in range(8):
                    step[i] += basis[k, i] * value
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
