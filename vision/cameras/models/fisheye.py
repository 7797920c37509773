"""The equidistant fisheye projection, with four radial terms (Kannala and Brandt 2006)."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, TypeVar

from slackwater.vision.cameras.camera_model import CameraModel
from slackwater.vision.cameras.models.perspective import MAX_NEWTON_STEPS, NEWTON_TOLERANCE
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

Angle = TypeVar("Angle", float, "Floats")

K3, K4 = K2 + 1, K2 + 2

MAX_ANGLE = math.radians(89)  # from the axis; a ray at 90° would miss the plane z = 1
# Below this radius an angle equals its tangent, and dividing them would approach 0 / 0.
ON_AXIS_RADIUS = 1e-6
# Where a strong distortion folds over, a pixel has no ray, and Newton's method would diverge. So it
# stops once the distortion's slope falls below this.
MIN_SLOPE = 0.2


def distort_radius(parameters: Parameters, angle: Angle) -> Angle:
    k1, k2, k3, k4 = parameters[K1], parameters[K2], parameters[K3], parameters[K4]
    a2 = angle * angle
    radius: Angle = angle * (1 + a2 * (k1 + a2 * (k2 + a2 * (k3 + a2 * k4))))
    return radius


def distortion_slope(parameters: Parameters, angle: float) -> float:
    """Returns the derivative of `distort_radius` by the angle."""
    k1, k2, k3, k4 = parameters[K1], parameters[K2], parameters[K3], parameters[K4]
    a2 = angle * angle
    return 1 + a2 * (3 * k1 + a2 * (5 * k2 + a2 * (7 * k3 + a2 * 9 * k4)))


def project(parameters: Parameters, x: float, y: float, jacobian: Floats) -> Projected:
    tangent = math.sqrt(x * x + y * y)
    if tangent < ON_AXIS_RADIUS:
        tangent = ON_AXIS_RADIUS
    angle, r2 = math.atan(tangent), tangent * tangent
    # The ray moves to `scale * (x, y)`, and the gradient of `scale` is `slope * (x, y)`.
    scale = distort_radius(parameters, angle) / tangent
    slope = (distortion_slope(parameters, angle) / (1 + r2) - scale) / r2
    by_coefficient = angle / tangent
    for k in range(K1, K4 + 1):
        by_coefficient *= angle * angle
        jacobian[0, k] = parameters[FX] * x * by_coefficient
        jacobian[1, k] = parameters[FY] * y * by_coefficient
    distorted = x * scale, y * scale, scale + slope * x * x, slope * x * y, scale + slope * y * y
    return to_pixel(parameters, distorted, jacobian)


def unproject(parameters: Parameters, u: float, v: float) -> tuple[float, float]:
    x, y = from_pixel(parameters, u, v)
    angle = radius = math.sqrt(x * x + y * y)
    if radius < ON_AXIS_RADIUS:
        return x, y
    for _ in range(MAX_NEWTON_STEPS):
        error = distort_radius(parameters, angle) - radius
        slope = distortion_slope(parameters, angle)
        if slope < MIN_SLOPE:
            break
        angle -= error / slope
        if abs(error) < NEWTON_TOLERANCE:
            break
    scale = math.tan(angle if angle < MAX_ANGLE else MAX_ANGLE) / radius
    return x * scale, y * scale


def quarter_turn(parameters: Parameters) -> tuple[float, ...]:
    fx, fy, cx, cy, *distortion = parameters
    return fy, fx, -cy, cx, *distortion


FISHEYE = Projection(
    name="fisheye",
    parameter_names=("fx", "fy", "cx", "cy", "k1", "k2", "k3", "k4"),
    project=project,
    unproject=unproject,
    distort_radius=distort_radius,
    quarter_turn=quarter_turn,
    is_fisheye=True,
)

RADIAL_FISHEYE = CameraModel(
    "RADIAL_FISHEYE",
    9,
    FISHEYE,
    ("f", "cx", "cy", "k1", "k2"),
    special_cases={"SIMPLE_RADIAL_FISHEYE": ("f", "cx", "cy", "k")},
)
OPENCV_FISHEYE = CameraModel("OPENCV_FISHEYE", 5, FISHEYE, FISHEYE.parameter_names)

MODELS = RADIAL_FISHEYE, OPENCV_FISHEYE
