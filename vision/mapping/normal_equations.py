"""The inner loops of bundle adjustment: projection, its Jacobians, and the Schur complement.

Cameras' unknowns come in nodes of six: a pose's turn and centre, or a lens's five and a spare.
Errors go through Cauchy's loss, `scale**2 * log(1 + weight * error**2 / scale**2)`.
"""

import math
from typing import NamedTuple

from slackwater.vision.arrays import Floats, Indices, Mask
from slackwater.vision.jit.kernels import kernel, subroutine

NODE = 6
POINT = 2 * NODE  # the Jacobian's columns are pose, lens, point
RESIDUAL = POINT + 3
BEHIND_PX = 1000.0  # what an observation costs whose point is behind its camera
ON_AXIS = 1e-12
POINT_DAMPING = 1e-10  # only keeps a far point's depth from dividing by zero


class Sightings(NamedTuple):
    """The observations of the points that are adjusted, ordered by point."""

    starts: Indices
    photo: Indices
    lens: Indices
    xy: Floats
    weight: Floats


class Cameras(NamedTuple):
    rotations: Floats
    centres: Floats
    lenses: Floats
    fisheye: Mask


@subroutine
def _project(seen: Sightings, cameras: Cameras, row: int, point: Floats, out: Floats) -> float:
    """Fills (2, 16) with the Jacobians and the residual. Returns its square, or -1 if behind."""
    view, lens, rotations, lenses = seen.photo[row], seen.lens[row], cameras[0], cameras[2]
    dx = point[0] - cameras.centres[view, 0]
    dy = point[1] - cameras.centres[view, 1]
    dz = point[2] - cameras.centres[view, 2]
    z = rotations[view, 2, 0] * dx + rotations[view, 2, 1] * dy + rotations[view, 2, 2] * dz
    if not z > 0:
        return -1.0
    near = 1 / z
    x = (
        rotations[view, 0, 0] * dx + rotations[view, 0, 1] * dy + rotations[view, 0, 2] * dz
    ) * near
    y = (
        rotations[view, 1, 0] * dx + rotations[view, 1, 1] * dy + rotations[view, 1, 2] * dz
    ) * near
    focal, k1, k2 = lenses[lens, 0], lenses[lens, 3], lenses[lens, 4]
    r2 = x * x + y * y
    shrink, bulge, slope = 1.0, 1 + r2 * (k1 + k2 * r2), 2 * k1 + 4 * k2 * r2
    if cameras.fisheye[lens] and r2 > ON_AXIS:
        # The angle from the axis takes the place of its tangent.
        tangent2, shrink = r2, math.atan(math.sqrt(r2)) / math.sqrt(r2)
        r2 *= shrink * shrink
        bulge = shrink * (1 + r2 * (k1 + k2 * r2))
        slope = ((1 + r2 * (3 * k1 + 5 * k2 * r2)) / (1 + tangent2) - bulge) / tangent2
    squared = 0.0
    for axis in range(2):
        t = y if axis else x
        by_x = focal * (t * slope * x + (0.0 if axis else bulge))
        by_y = focal * (t * slope * y + (bulge if axis else 0.0))
        by_z = -(by_x * x + by_y * y)
        out[axis, 0], out[axis, 1], out[axis, 2] = (
            by_z * y - by_y,
            by_x - by_z * x,
            by_y * x - by_x * y,
        )
        for k in range(3):
            along = by_x * rotations[view, 0, k] + by_y * rotations[view, 1, k]
            out[axis, POINT + k] = (along + by_z * rotations[view, 2, k]) * near
            out[axis, 3 + k] = -out[axis, POINT + k]
        out[axis, NODE], out[axis, NODE + 1], out[axis, NODE + 2] = (
            t * bulge,
            1.0 - axis,
            float(axis),
        )
        out[axis, NODE + 3] = focal * t * shrink * r2
        out[axis, NODE + 4] = out[axis, NODE + 3] * r2
        out[axis, RESIDUAL] = focal * t * bulge + lenses[lens, 1 + axis] - seen.xy[row, axis]
        squared += out[axis, RESIDUAL] * out[axis, RESIDUAL]
    return squared


@subroutine
def _add_to_point(jacobian: Floats, weight: float, system: Floats) -> None:
    """`system` is (3, 4): the point's normal matrix, and its gradient."""
    for i in range(3):
        u, v = weight * jacobian[0, POINT + i], weight * jacobian[1, POINT + i]
        for j in range(4):
            system[i, j] += u * jacobian[0, POINT + j] + v * jacobian[1, POINT + j]


@subroutine
def _invert(system: Floats, inverse: Floats) -> None:
    """Writes the inverse and the Gauss-Newton step as (3, 4), and clears `system` for the next."""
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


@kernel
def refine_points(
    seen: Sightings,
    cameras: Cameras,
    scale: float,
    steps: int,
    points: Floats,
    robust: Floats,
    errors: Floats,
    jacobian: Floats,
    system: Floats,
    inverse: Floats,
) -> float:
    """Moves each point by Gauss-Newton steps under the `robust` weights, then renews those.

    Returns the cost. `errors` gets each observation's error in pixels.
    """
    cost = 0.0
    for index in range(len(points)):
        point = points[index]
        for step in range(steps + 1):
            for row in range(seen.starts[index], seen.starts[index + 1]):
                squared = _project(seen, cameras, row, point, jacobian)
                if step < steps:
                    if squared >= 0:
                        _add_to_point(jacobian, robust[row], system)
                else:
                    errors[row] = math.sqrt(squared) if squared >= 0 else BEHIND_PX
                    loss = 1 + seen.weight[row] * errors[row] * errors[row] / (scale * scale)
                    robust[row] = seen.weight[row] / loss
                    cost += math.log(loss)
            if step < steps:
                _invert(system, inverse)
                for k in range(3):
                    point[k] += inverse[k, 3]
    return cost * scale * scale


@kernel
def link_nodes(starts: Indices, nodes: Indices, links: Indices) -> None:
    """Sets `links[a, b]` to 1 for nodes that share a point. `nodes` is (m, 2); -1 is fixed."""
    for index in range(len(starts) - 1):
        for one in range(2 * starts[index], 2 * starts[index + 1]):
            a = nodes[one >> 1, one & 1]
            if a >= 0:
                for other in range(2 * starts[index], 2 * starts[index + 1]):
                    b = nodes[other >> 1, other & 1]
                    if b >= a:
                        links[a, b] = 1


@kernel
def eliminate_points(
    seen: Sightings,
    cameras: Cameras,
    points: Floats,
    robust: Floats,
    nodes: Indices,
    block_of: Indices,
    blocks: Floats,
    gradient: Floats,
    touched: Indices,
    coupling: Floats,
    jacobian: Floats,
    system: Floats,
    inverse: Floats,
) -> None:
    """Adds up the cameras' reduced normal equations, in `blocks[block_of[a, b]]` for a <= b.

    `touched` and `coupling`, (nodes, 3, 6), take one point's nodes and their terms with it.
    """
    for index in range(len(points)):
        count = 0
        for row in range(seen.starts[index], seen.starts[index + 1]):
            if _project(seen, cameras, row, points[index], jacobian) < 0:
                continue
            weight = robust[row]
            _add_to_point(jacobian, weight, system)
            for side in range(2):
                node = nodes[row, side]
                if node < 0:
                    continue
                place = 0 if side else count
                while place < count and touched[place] != node:
                    place += 1
                if place == count:
                    touched[count] = node
                    count += 1
                    for k in range(3):
                        for i in range(NODE):
                            coupling[place, k, i] = 0.0
                for i in range(NODE):
                    u = weight * jacobian[0, side * NODE + i]
                    v = weight * jacobian[1, side * NODE + i]
                    gradient[node, i] += u * jacobian[0, RESIDUAL] + v * jacobian[1, RESIDUAL]
                    for k in range(3):
                        coupling[place, k, i] += (
                            u * jacobian[0, POINT + k] + v * jacobian[1, POINT + k]
                        )
                    for later in range(side, 2):
                        if nodes[row, later] >= 0:
                            block, column = block_of[node, nodes[row, later]], later * NODE
                            for j in range(NODE):
                                blocks[block, i, j] += (
                                    u * jacobian[0, column + j] + v * jacobian[1, column + j]
                                )

        _invert(system, inverse)
        for one in range(count):
            for i in range(NODE):
                u, v, w = coupling[one, 0, i], coupling[one, 1, i], coupling[one, 2, i]
                gradient[touched[one], i] += (
                    u * inverse[0, 3] + v * inverse[1, 3] + w * inverse[2, 3]
                )
                x = u * inverse[0, 0] + v * inverse[1, 0] + w * inverse[2, 0]
                y = u * inverse[0, 1] + v * inverse[1, 1] + w * inverse[2, 1]
                z = u * inverse[0, 2] + v * inverse[1, 2] + w * inverse[2, 2]
                for other in range(count):
                    if touched[other] >= touched[one]:
                        block = block_of[touched[one], touched[other]]
                        for j in range(NODE):
                            blocks[block, i, j] -= (
                                x * coupling[other, 0, j]
                                + y * coupling[other, 1, j]
                                + z * coupling[other, 2, j]
                            )
