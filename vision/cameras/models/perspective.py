"""The perspective projection, with two radial and two tangential terms (Brown 1966)."""

from __future__ import annotations

from typing import TYPE_CHECKING

from slackwater.vision.cameras.camera_model import CameraModel
from slackwater.vision.cameras.projection import (
    FX,
    FY,
    K1,
    K2,
    Parameters,
    Projected,
    Projection,
    from_pixel,
    to_pixel,
)

if TYPE_CHECKING:
    from slackwater.vision.arrays import Floats

P1, P2 = K2 + 1, K2 + 2

MAX_NEWTON_STEPS = 8
NEWTON_TOLERANCE = 1e-4  # for the error before the last step, which about squares it
# Where a strong distortion folds over, a pixel has no ray, and Newton's method would diverge. So it
# stops once the determinant of the distortion's Jacobian falls below this.
MIN_DETERMINANT = 0.05


def distort(parameters: Parameters, x: float, y: float) -> tuple[float, float, float, float, float]:
    """Returns the distorted ray, and the entries xx, xy and yy of its symmetric Jacobian."""
    k1, k2, p1, p2 = parameters[K1], parameters[K2], parameters[P1], parameters[P2]
    r2 = x * x + y * y
    factor, slope = 1 + r2 * (k1 + k2 * r2), 2 * k1 + 4 * k2 * r2
    return (
        x * factor + 2 * p1 * x * y + p2 * (r2 + 2 * x * x),
        y * factor + 2 * p2 * x * y + p1 * (r2 + 2 * y * y),
        factor + slope * x * x + 2 * p1 * y + 6 * p2 * x,
        slope * x * y + 2 * p1 * x + 2 * p2 * y,
        factor + slope * y * y + 2 * p2 * x + 6 * p1 * y,
    )


def project(parameters: Parameters, x: float, y: float, jacobian: Floats) -> Projected:
    fx, fy, r2 = parameters[FX], parameters[FY], x * x + y * y
    jacobian[0, K1], jacobian[0, K2] = fx * x * r2, fx * x * r2 * r2
    jacobian[1, K1], jacobian[1, K2] = fy * y * r2, fy * y * r2 * r2
    jacobian[0, P1], jacobian[0, P2] = fx * 2 * x * y, fx * (r2 + 2 * x * x)
    jacobian[1, P1], jacobian[1, P2] = fy * (r2 + 2 * y * y), fy * 2 * x * y
    return to_pixel(parameters, distort(parameters, x, y), jacobian)


def unproject(parameters: Parameters, u: float, v: float) -> tuple[float, float]:
    x, y = target_x, target_y = from_pixel(parameters, u, v)
    for _ in range(MAX_NEWTON_STEPS):
        distorted_x, distorted_y, xx, xy, yy = distort(parameters, x, y)
        dx, dy, determinant = distorted_x - target_x, distorted_y - target_y, xx * yy - xy * xy
        if determinant < MIN_DETERMINANT:
            break
        inverse = 1 / determinant
        x, y = x - (yy * dx - xy * dy) * inverse, y - (xx * dy - xy * dx) * inverse
        if abs(dx) + abs(dy) < NEWTON_TOLERANCE:
            break
    return x, y


def distort_radius(parameters: Parameters, radii: Floats) -> Floats:
    k1, k2 = float(parameters[K1]), float(parameters[K2])
    return radii * (1 + radii**2 * (k1 + k2 * radii**2))


def quarter_turn(parameters: Parameters) -> tuple[float, ...]:
    fx, fy, cx, cy, k1, k2, p1, p2 = parameters
    return fy, fx, -cy, cx, k1, k2, p2, -p1


PERSPECTIVE = Projection(
    name="perspective",
    parameter_names=("fx", "fy", "cx", "cy", "k1", "k2", "p1", "p2"),
    project=project,
    unproject=unproject,
    distort_radius=distort_radius,
    quarter_turn=quarter_turn,
    asymmetric_parameters=("p1", "p2"),
)

RADIAL = CameraModel(
    "RADIAL",
    3,
    PERSPECTIVE,
    ("f", "cx", "cy", "k1", "k2"),
    special_cases={"SIMPLE_PINHOLE": ("f", "cx", "cy"), "SIMPLE_RADIAL": ("f", "cx", "cy", "k")},
)
OPENCV = CameraModel("OPENCV", 4, PERSPECTIVE, PERSPECTIVE.parameter_names)
PINHOLE = CameraModel("PINHOLE", 1, PERSPECTIVE, ("fx", "fy", "cx", "cy"))

MODELS = RADIAL, OPENCV, PINHOLE
