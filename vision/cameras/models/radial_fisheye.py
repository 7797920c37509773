"""COLMAP's RADIAL_FISHEYE model: RADIAL, with a ray's angle in place of that angle's tangent."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

from slackwater.vision.cameras.camera_model import CameraModel, Parameters, Projection
from slackwater.vision.cameras.models import radial

if TYPE_CHECKING:
    from slackwater.vision.arrays import Floats

MAX_ANGLE = math.radians(89)  # from the axis; a ray at 90° would miss the plane z = 1
# Below this squared radius, an angle equals its tangent, and dividing them would approach 0 / 0.
ON_AXIS_R2 = 1e-12


def project(parameters: Parameters, x: float, y: float, jacobian: Floats) -> Projection:
    k1, k2, tangent2 = parameters[radial.K1], parameters[radial.K2], x * x + y * y
    if tangent2 > ON_AXIS_R2:
        angle_per_tangent = math.atan(math.sqrt(tangent2)) / math.sqrt(tangent2)
        angle2 = tangent2 * (angle_per_tangent * angle_per_tangent)
        scale = angle_per_tangent * radial.distortion_factor(k1, k2, angle2)
        slope = (radial.distortion_slope(k1, k2, angle2) / (1 + tangent2) - scale) / tangent2
        return radial.project_scaled(
            parameters, x, y, scale, slope, angle_per_tangent, angle2, jacobian
        )
    return radial.project(parameters, x, y, jacobian)


def unproject(parameters: Parameters, u: float, v: float) -> tuple[float, float]:
    x, y, scale = radial.invert_distortion(parameters, u, v)
    distorted_r2 = x * x + y * y
    if distorted_r2 > 0:
        angle = scale * math.sqrt(distorted_r2)
        scale *= math.tan(angle if angle < MAX_ANGLE else MAX_ANGLE) / angle
    return x * scale, y * scale


RADIAL_FISHEYE = CameraModel(
    name="RADIAL_FISHEYE",
    colmap_id=9,
    parameter_names=radial.RADIAL.parameter_names,
    project=project,
    unproject=unproject,
    distort_radius=radial.distort_radius,
    quarter_turn=radial.quarter_turn,
    is_fisheye=True,
    special_cases={"SIMPLE_RADIAL_FISHEYE": ("f", "cx", "cy", "k")},
)
