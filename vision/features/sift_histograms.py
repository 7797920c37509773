"""SIFT's descriptor (Lowe 2004): gradients in eight directions, pooled over 4 x 4 cells."""

import numpy as np

from slackwater.vision.features.sift_patches import Floats, centred
from slackwater.vision.jit.kernels import kernel, subroutine

CELLS = 4
DIRECTIONS = 8
SIDE = 12  # gradients along each side of the patch
SPACING = 1.25  # between gradients, as a multiple of the keypoint's scale (its Gaussian's sigma)
CELL_WIDTH = 3.4  # in the same unit
# Each value is clipped to this share of the descriptor's length. Strong edges change most with the
# lighting, and must not outweigh the rest.
MAX_SHARE_OF_LENGTH = 0.2


def _cell_weights() -> Floats:
    """The (CELLS, SIDE) weight of each gradient in each cell, along one axis.

    Gradients are shared linearly between cells, under a Gaussian whose sigma is half the window.
    """
    cells = centred(SIDE) * SPACING / CELL_WIDTH
    shares = np.maximum(1 - np.abs(cells - centred(CELLS)[:, None]), 0)
    weights: Floats = (shares * np.exp(-0.5 * (cells / (CELLS / 2)) ** 2)).astype(np.float32)
    return weights


_WEIGHTS = _cell_weights()
_QUARTER_COS, _QUARTER_SIN = (1, 0, -1, 0), (0, 1, 0, -1)


def histograms(dx: Floats, dy: Floats) -> Floats:
    """The (n, 128) descriptors, not normalised, of gradients given as (SIDE * SIDE, n)."""
    count = dx.shape[1]
    rows = np.zeros((CELLS, DIRECTIONS, SIDE * count), np.float32)
    split = np.empty((DIRECTIONS, SIDE * count), np.float32)
    for row, (row_dx, row_dy) in enumerate(
        zip(dx.reshape(SIDE, -1), dy.reshape(SIDE, -1), strict=True)
    ):
        _split_by_direction(row_dx, row_dy, split)
        _pool(
            split.reshape(1, 1, -1), _WEIGHTS[:, row : row + 1].copy(), rows.reshape(1, CELLS, -1)
        )
    cells = np.zeros((CELLS * DIRECTIONS, CELLS, count), np.float32)
    _pool(rows.reshape(-1, SIDE, count), _WEIGHTS, cells)
    pooled = cells.reshape(-1, count)
    limits = MAX_SHARE_OF_LENGTH * np.sqrt(np.square(pooled).sum(axis=0))
    clipped: Floats = np.minimum(pooled, limits, out=pooled).T
    return clipped


@subroutine
def _positive(value: np.float32) -> np.float32:
    return value if value > np.float32(0) else np.float32(0)


@kernel
def _split_by_direction(dx: Floats, dy: Floats, split: Floats) -> None:
    """Splits each gradient between the two nearest of the 8 directions, without an arctangent."""
    for quarter in range(DIRECTIONS // 2):
        cos, sin = np.float32(_QUARTER_COS[quarter]), np.float32(_QUARTER_SIN[quarter])
        for at in range(len(dx)):
            x, y = cos * dx[at] + sin * dy[at], cos * dy[at] - sin * dx[at]
            split[2 * quarter, at] = _positive(x - abs(y))
            split[2 * quarter + 1, at] = _positive(x if x < y else y) * np.float32(2**0.5)


@kernel
def _pool(values: Floats, weights: Floats, sums: Floats) -> None:
    """Adds `weights @ values` to `sums`. Unlike BLAS, it skips zeros and has a fixed order."""
    for group in range(len(values)):
        for cell in range(weights.shape[0]):
            for sample in range(weights.shape[1]):
                weight = weights[cell, sample]
                if weight > 0:
                    for at in range(values.shape[2]):
                        sums[group, cell, at] += weight * values[group, sample, at]
