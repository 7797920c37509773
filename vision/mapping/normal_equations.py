"""The kernels of bundle adjustment: reprojection errors, Jacobians and the Schur complement.

The unknowns that remain after the points are eliminated form parameter blocks of one size. A block
is a projection's parameters, or a pose (a rotation vector, then a centre) padded to their number.
Errors go through the Cauchy loss, `scale**2 * log(1 + weight * error**2 / scale**2)`.

The kernels are compiled for a tuple of projections, so that the block size is a constant. A row
is the index of an observation.
"""

import functools
import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from slackwater.vision.arrays import Floats, Indices
from slackwater.vision.cameras.compiled import Projections, dispatcher, variant_label
from slackwater.vision.jit.kernels import kernel, subroutine, variant

POSE_SIZE = 6
FIXED = -1  # the block index of a pose or camera that is not refined
# An observation's Jacobian is (3, 2, block size): by pose, camera and point, for u and for v.
POSE, CAMERA, POINT = range(3)
RESIDUAL = 3  # `jacobian[POINT, :, RESIDUAL]` holds the residual, after the point's three columns
BEHIND_CAMERA_PX = 1000.0  # the error of an observation whose point is behind its camera
POINT_DAMPING = 1e-10  # only keeps a distant point's depth from dividing by zero


class Observations(NamedTuple):
    """The observations of the points that are adjusted, ordered by point."""

    starts: Indices
    """Each point's first observation, followed by the number of observations."""
    photo: Indices
    xy: Floats
    weight: Floats

    def of_points(self, start: int, stop: int) -> "Observations":
        """Returns the observations of a range of points. Rows keep their indices."""
        return self._replace(starts=self.starts[start : stop + 1])


class CameraState(NamedTuple):
    """The pose and the intrinsics of each photo."""

    rotations: Floats
    centres: Floats
    parameters: Floats
    projection_index: Indices


def block_size(projections: Projections) -> int:
    return len(projections[0].parameter_names)


def scratch_arrays(projections: Projections) -> tuple[Floats, Floats, Floats]:
    """Returns the scratch arrays `jacobian`, `system` and `inverse`, which kernels take last."""
    return np.zeros((3, 2, block_size(projections))), np.zeros((3, 4)), np.zeros((3, 4))


@functools.cache
def reprojection(
    projections: Projections,
) -> Callable[[Observations, CameraState, int, Floats, Floats], float]:
    """Returns the subroutine `reproject`, compiled for these projections."""
    project = dispatcher(projections, "project")

    @subroutine
    @variant(variant_label(projections))
    def reproject(
        observations: Observations, state: CameraState, row: int, point: Floats, jacobian: Floats
    ) -> float:
        """Fills in one observation's Jacobian and residual, and returns its squared error.

        Returns -1 if the point is behind the camera.
        """
        photo, r = observations.photo[row], state.rotations
        dx = point[0] - state.centres[photo, 0]
        dy = point[1] - state.centres[photo, 1]
        dz = point[2] - state.centres[photo, 2]
        z = r[photo, 2, 0] * dx + r[photo, 2, 1] * dy + r[photo, 2, 2] * dz
        if not z > 0:
            return -1.0
        inverse_z = 1 / z
        x = (r[photo, 0, 0] * dx + r[photo, 0, 1] * dy + r[photo, 0, 2] * dz) * inverse_z
        y = (r[photo, 1, 0] * dx + r[photo, 1, 1] * dy + r[photo, 1, 2] * dz) * inverse_z
        u, v, du_dx, du_dy, dv_dx, dv_dy = project(
            state.projection_index[photo], (state.parameters[photo], x, y, jacobian[CAMERA])
        )
        squared_error = 0.0
        for axis in range(2):
            pixel, by_x, by_y = (u, du_dx, du_dy) if axis == 0 else (v, dv_dx, dv_dy)
            by_z = -(by_x * x + by_y * y)
            jacobian[POSE, axis, 0] = by_z * y - by_y
            jacobian[POSE, axis, 1] = by_x - by_z * x
            jacobian[POSE, axis, 2] = by_y * x - by_x * y
            for k in range(3):
                by_point = by_x * r[photo, 0, k] + by_y * r[photo, 1, k] + by_z * r[photo, 2, k]
                jacobian[POINT, axis, k] = by_point * inverse_z
                jacobian[POSE, axis, 3 + k] = -(by_point * inverse_z)
            residual = pixel - observations.xy[row, axis]
            jacobian[POINT, axis, RESIDUAL] = residual
            squared_error += residual * residual
        return squared_error

    return reproject


@subroutine
def _add_to_point_system(jacobian: Floats, weight: float, system: Floats) -> None:
    """Adds an observation to the (3, 4) `system`: its point's normal matrix and gradient."""
    for i in range(3):
        u, v = weight * jacobian[POINT, 0, i], weight * jacobian[POINT, 1, i]
        for j in range(4):
            system[i, j] += u * jacobian[POINT, 0, j] + v * jacobian[POINT, 1, j]


@subroutine
def _solve_point_system(system: Floats, inverse: Floats) -> None:
    """Writes the inverse matrix and the Gauss-Newton step to `inverse`, and clears `system`."""
    damping = POINT_DAMPING * (system[0, 0] + system[1, 1] + system[2, 2]) + 1e-30
    a, d, f = system[0, 0] + damping, system[1, 1] + damping, system[2, 2] + damping
    b, c, e = system[0, 1], system[0, 2], system[1, 2]
    scale = 1 / (a * (d * f - e * e) + b * (c * e - b * f) + c * (b * e - c * d))
    inverse[0, 0], inverse[1, 1] = (d * f - e * e) * scale, (a * f - c * c) * scale
    inverse[2, 2] = (a * d - b * b) * scale
    inverse[0, 1] = inverse[1, 0] = (c * e - b * f) * scale
    inverse[0, 2] = inverse[2, 0] = (b * e - c * d) * scale
    inverse[1, 2] = inverse[2, 1] = (b * c - a * e) * scale
    u, v, w = system[0, 3], system[1, 3], system[2, 3]
    for i in range(3):
        inverse[i, 3] = -(inverse[i, 0] * u + inverse[i, 1] * v + inverse[i, 2] * w)
        for j in range(4):
            system[i, j] = 0.0


@functools.cache
def point_refinement_kernel(projections: Projections) -> Callable[..., float]:
    reproject = reprojection(projections)

    @kernel
    @variant(variant_label(projections))
    def refine_points(
        observations: Observations,
        state: CameraState,
        loss_scale: float,
        steps: int,
        points: Floats,
        robust_weights: Floats,
        errors: Floats,
        jacobian: Floats,
        system: Floats,
        inverse: Floats,
    ) -> float:
        """Moves each point by weighted Gauss-Newton steps, and returns the cost.

        Afterwards `errors` and `robust_weights` hold each observation's new error and weight.
        """
        cost = 0.0
        for index in range(len(points)):
            point = points[index]
            for step in range(steps + 1):  # the last pass only measures
                for row in range(observations.starts[index], observations.starts[index + 1]):
                    squared = reproject(observations, state, row, point, jacobian)
                    if step < steps:
                        if squared >= 0:
                            _add_to_point_system(jacobian, robust_weights[row], system)
                    else:
                        error = math.sqrt(squared) if squared >= 0 else BEHIND_CAMERA_PX
                        weight = observations.weight[row]
                        loss = 1 + weight * error * error / (loss_scale * loss_scale)
                        errors[row], robust_weights[row] = error, weight / loss
                        cost += math.log(loss)
                if step < steps:
                    _solve_point_system(system, inverse)
                    for k in range(3):
                        point[k] += inverse[k, 3]
        return cost * loss_scale * loss_scale

    return refine_points


@kernel
def mark_coupled_blocks(starts: Indices, blocks_of_row: Indices, coupled: Indices) -> None:
    """Sets `coupled[a, b]` to 1 for parameter blocks a <= b that share a point.

    `blocks_of_row` is (m, 2): each observation's pose block and camera block, or `FIXED`.
    """
    for index in range(len(starts) - 1):
        # `one` and `other` each run over both columns of the point's rows.
        for one in range(2 * starts[index], 2 * starts[index + 1]):
            a = blocks_of_row[one >> 1, one & 1]
            if a != FIXED:
                for other in range(2 * starts[index], 2 * starts[index + 1]):
                    b = blocks_of_row[other >> 1, other & 1]
                    if b >= a:
                        coupled[a, b] = 1


@functools.cache
def point_elimination_kernel(projections: Projections) -> Callable[..., None]:
    reproject, size = reprojection(projections), block_size(projections)

    @kernel
    @variant(variant_label(projections))
    def eliminate_points(
        observations: Observations,
        state: CameraState,
        points: Floats,
        robust_weights: Floats,
        blocks_of_row: Indices,
        entry_of: Indices,
        matrix: Floats,
        gradient: Floats,
        touched: Indices,
        coupling: Floats,
        jacobian: Floats,
        system: Floats,
        inverse: Floats,
    ) -> None:
        """Accumulates the reduced camera system: `matrix[entry_of[a, b]]` for blocks a <= b.

        `touched`, (blocks, 2), is scratch space for the index and the unpadded size of each block
        that sees the current point. `coupling`, (blocks, 3, size), is for their off-diagonal terms
        with that point.
        """
        for index in range(len(points)):
            count = 0
            for row in range(observations.starts[index], observations.starts[index + 1]):
                if reproject(observations, state, row, points[index], jacobian) < 0:
                    continue
                weight = robust_weights[row]
                _add_to_point_system(jacobian, weight, system)
                for part in range(POSE, CAMERA + 1):
                    block = blocks_of_row[row, part]
                    if block == FIXED:
                        continue
                    width = POSE_SIZE if part == POSE else size
                    # A pose sees a point only once, but a shared camera may already be listed.
                    slot = count if part == POSE else 0
                    while slot < count and touched[slot, 0] != block:
                        slot += 1
                    if slot == count:
                        touched[count, 0], touched[count, 1] = block, width
                        count += 1
                        for k in range(3):
                            for i in range(size):
                                coupling[slot, k, i] = 0.0
                    for i in range(width):
                        u, v = weight * jacobian[part, 0, i], weight * jacobian[part, 1, i]
                        gradient[block, i] += (
                            u * jacobian[POINT, 0, RESIDUAL] + v * jacobian[POINT, 1, RESIDUAL]
                        )
                        for k in range(3):
                            coupling[slot, k, i] += (
                                u * jacobian[POINT, 0, k] + v * jacobian[POINT, 1, k]
                            )
                        for later in range(part, CAMERA + 1):
                            if blocks_of_row[row, later] != FIXED:
                                entry = entry_of[block, blocks_of_row[row, later]]
                                for j in range(size):
                                    matrix[entry, i, j] += (
                                        u * jacobian[later, 0, j] + v * jacobian[later, 1, j]
                                    )

            # Subtract the point's term of the Schur complement.
            _solve_point_system(system, inverse)
            for one in range(count):
                block = touched[one, 0]
                for i in range(touched[one, 1]):
                    u, v, w = coupling[one, 0, i], coupling[one, 1, i], coupling[one, 2, i]
                    gradient[block, i] += u * inverse[0, 3] + v * inverse[1, 3] + w * inverse[2, 3]
                    x = u * inverse[0, 0] + v * inverse[1, 0] + w * inverse[2, 0]
                    y = u * inverse[0, 1] + v * inverse[1, 1] + w * inverse[2, 1]
                    z = u * inverse[0, 2] + v * inverse[1, 2] + w * inverse[2, 2]
                    for other in range(count):
                        if touched[other, 0] >= block:
                            entry = entry_of[block, touched[other, 0]]
                            for j in range(size):
                                matrix[entry, i, j] -= (
                                    x * coupling[other, 0, j]
                                    + y * coupling[other, 1, j]
                                    + z * coupling[other, 2, j]
                                )

    return eliminate_points
