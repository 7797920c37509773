"""COLMAP's PINHOLE model: a perspective projection with two focal lengths and no distortion."""

from __future__ import annotations

from typing import TYPE_CHECKING

from slackwater.vision.cameras.camera_model import CameraModel, Parameters, Projection

if TYPE_CHECKING:
    from slackwater.vision.arrays import Floats

FX, FY, CX, CY = range(4)


def project(parameters: Parameters, x: float, y: float, jacobian: Floats) -> Projection:
    fx, fy = parameters[FX], parameters[FY]
    jacobian[0, FX], jacobian[0, FY], jacobian[0, CX], jacobian[0, CY] = x, 0.0, 1.0, 0.0
    jacobian[1, FX], jacobian[1, FY], jacobian[1, CX], jacobian[1, CY] = 0.0, y, 0.0, 1.0
    return fx * x + parameters[CX], fy * y + parameters[CY], fx, 0.0, 0.0, fy


def unproject(parameters: Parameters, u: float, v: float) -> tuple[float, float]:
    return (u - parameters[CX]) / parameters[FX], (v - parameters[CY]) / parameters[FY]


def quarter_turn(parameters: Parameters) -> tuple[float, ...]:
    fx, fy, cx, cy = parameters
    return fy, fx, -cy, cx


PINHOLE = CameraModel(
    name="PINHOLE",
    colmap_id=1,
    parameter_names=("fx", "fy", "cx", "cy"),
    project=project,
    unproject=unproject,
    distort_radius=lambda parameters, radii: radii,
    quarter_turn=quarter_turn,
)
