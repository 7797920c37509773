"""The gradients around keypoints, on a small grid that is scaled and rotated with each.

Every keypoint then costs the same whatever its size, and later loops run across keypoints, where
they vectorise without reordering any sum.
"""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from slackwater.vision.features.keypoints import Keypoints
from slackwater.vision.features.sift_pyramid import Pyramid, level_of
from slackwater.vision.jit.kernels import kernel

BLOCK = 128  # keypoints processed at once; few enough that their patches stay in the CPU's cache
EDGE_MARGIN = 1.01  # keeps a sample's four pixels inside its level, whatever the rounding

Floats = NDArray[np.float32]


def centred(count: int) -> NDArray[np.float64]:
    """`count` positions one apart, centred on zero."""
    return np.linspace((1 - count) / 2, (count - 1) / 2, count)


def gradients(
    pyramid: Pyramid, keypoints: Keypoints, side: int, spacing: float
) -> Iterator[tuple[slice, Floats, Floats]]:
    """Yields each block of keypoints, with the gradients along and across their angles.

    Both arrays are (side * side, keypoints), with each grid in row-major order. Grid points are
    `spacing` times the keypoint's blur (its Gaussian's sigma) apart.
    """
    levels, grids = _sampling_grids(pyramid, keypoints, spacing)
    positions = centred(side + 1).astype(np.float32)
    u, v = np.tile(positions, side + 1), positions.repeat(side + 1)
    scratch = np.empty(len(u), np.int32), np.empty_like(u), np.empty_like(u)
    for start in range(0, len(grids), BLOCK):
        block = slice(start, start + BLOCK)
        patches = np.empty((side + 1, side + 1, len(grids[block])), np.float32)
        samples = patches.reshape(len(u), -1)
        _sample(pyramid.buffer, levels[block], grids[block], u, v, *scratch, samples)
        # Differences along the two diagonals (Roberts' cross), rotated onto the grid's axes.
        falling, rising = patches[1:, 1:] - patches[:-1, :-1], patches[:-1, 1:] - patches[1:, :-1]
        yield (
            block,
            (falling + rising).reshape(side**2, -1),
            (falling - rising).reshape(side**2, -1),
        )


def _sampling_grids(
    pyramid: Pyramid, keypoints: Keypoints, spacing: float
) -> tuple[NDArray[np.int64], Floats]:
    """Where to sample each keypoint's patch.

    Returns its pyramid level as (start in the buffer, columns), and its grid in that level as
    (x, y, step * cos, step * sin, largest x, largest y).
    """
    blur = keypoints.size / 2
    table = np.array(
        [(o.first_level, o.start, o.step, *o.levels.shape[1:]) for o in pyramid.octaves]
    )
    level = np.rint(level_of(blur)).astype(np.int64)
    octave = np.searchsorted(table[1:, 0], level)
    first_level, start, step, rows, columns = table[octave].T
    levels = np.column_stack((start + (level - first_level) * rows * columns, columns))
    x, y = (keypoints.xy.T - 0.5) / step
    reach = spacing * blur / step
    axis = reach * np.cos(keypoints.angle), reach * np.sin(keypoints.angle)
    grids = np.column_stack((x, y, *axis, columns - EDGE_MARGIN, rows - EDGE_MARGIN))
    return levels, grids.astype(np.float32)


@kernel
def _sample(
    pixels: Floats,
    levels: NDArray[np.int64],
    grids: Floats,
    u: Floats,
    v: Floats,
    offsets: NDArray[np.int32],
    rightward: Floats,
    downward: Floats,
    samples: Floats,
) -> None:
    """Writes bilinear samples at (u, v) of each grid. Beyond its edge, a level repeats the edge."""
    zero, one = np.float32(0), np.uint64(1)
    for keypoint in range(len(grids)):
        start, columns = np.uint64(levels[keypoint, 0]), np.int32(levels[keypoint, 1])
        x0, y0, cos, sin = (
            grids[keypoint, 0],
            grids[keypoint, 1],
            grids[keypoint, 2],
            grids[keypoint, 3],
        )
        last_x, last_y = grids[keypoint, 4], grids[keypoint, 5]
        # This loop vectorises only because the pixels are read in a separate one.
        for at in range(len(u)):
            x, y = x0 + cos * u[at] - sin * v[at], y0 + sin * u[at] + cos * v[at]
            x, y = (x if x > zero else zero), (y if y > zero else zero)
            x, y = (x if x < last_x else last_x), (y if y < last_y else last_y)
            column, row = np.int32(x), np.int32(y)
            offsets[at] = row * columns + column
            rightward[at], downward[at] = x - np.float32(column), y - np.float32(row)
        for at in range(len(u)):
            above = start + np.uint64(offsets[at])
            below = above + np.uint64(columns)
            top = pixels[above] + rightward[at] * (pixels[above + one] - pixels[above])
            bottom = pixels[below] + rightward[at] * (pixels[below + one] - pixels[below])
            samples[at, keypoint] = top + downward[at] * (bottom - top)
