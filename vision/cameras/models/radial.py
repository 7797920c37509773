"""COLMAP's RADIAL model: a perspective projection with one focal length and two radial terms."""

from __future__ import annotations

from typing import TYPE_CHECKING, TypeVar

from slackwater.vision.cameras.camera_model import CameraModel, Parameters, Projection

if TYPE_CHECKING:
    from slackwater.vision.arrays import Floats

Radius = TypeVar("Radius", float, "Floats")

FOCAL, CX, CY, K1, K2 = range(5)

MAX_NEWTON_STEPS = 8
NEWTON_TOLERANCE = 1e-7
# These bounds on the distortion's slope, and on the scale that undoes it, keep Newton's method from
# diverging where a strong distortion is not monotonic.
MIN_SLOPE = 0.2
MIN_SCALE, MAX_SCALE = 0.3, 3.0


def distortion_factor(k1: float, k2: float, r2: Radius) -> Radius:
    """Returns the factor by which radial distortion stretches a radius whose square is `r2`."""
    return 1 + r2 * (k1 + k2 * r2)


def distortion_slope(k1: float, k2: float, r2: float) -> float:
    """Returns the derivative of the distorted radius by the undistorted radius."""
    return 1 + r2 * (3 * k1 + 5 * k2 * r2)


def distort_radius(parameters: Parameters, radii: Floats) -> Floats:
    return radii * distortion_factor(parameters[K1], parameters[K2], radii**2)


def project(parameters: Parameters, x: float, y: float, jacobian: Floats) -> Projection:
    k1, k2, r2 = parameters[K1], parameters[K2], x * x + y * y
    scale, scale_slope = distortion_factor(k1, k2, r2), 2 * k1 + 4 * k2 * r2
    return project_scaled(parameters, x, y, scale, scale_slope, 1.0, r2, jacobian)


def project_scaled(
    parameters: Parameters,
    x: float,
    y: float,
    scale: float,
    scale_slope: float,
    undistorted_scale: float,
    r2: float,
    jacobian: Floats,
) -> Projection:
    """Projects a ray that distortion moves to `scale * (x, y)`. RADIAL_FISHEYE uses it too.

    scale_slope        the gradient of `scale` is `scale_slope * (x, y)`
    undistorted_scale  what `scale` would be if k1 and k2 were zero
    r2                 the squared radius that went into `distortion_factor`
    """
    focal = parameters[FOCAL]
    du_dk1, dv_dk1 = focal * x * undistorted_scale * r2, focal * y * undistorted_scale * r2
    jacobian[0, FOCAL], jacobian[1, FOCAL] = x * scale, y * scale
    jacobian[0, CX], jacobian[1, CX] = 1.0, 0.0
    jacobian[0, CY], jacobian[1, CY] = 0.0, 1.0
    jacobian[0, K1], jacobian[1, K1] = du_dk1, dv_dk1
    jacobian[0, K2], jacobian[1, K2] = du_dk1 * r2, dv_dk1 * r2
    return (
        focal * x * scale + parameters[CX],
        focal * y * scale + parameters[CY],
        focal * (x * scale_slope * x + scale),
        focal * (x * scale_slope * y),
        focal * (y * scale_slope * x),
        focal * (y * scale_slope * y + scale),
    )


def unproject(parameters: Parameters, u: float, v: float) -> tuple[float, float]:
    x, y, scale = invert_distortion(parameters, u, v)
    return x * scale, y * scale


def invert_distortion(parameters: Parameters, u: float, v: float) -> tuple[float, float, float]:
    """Returns a pixel's normalised position (x, y), and the scale that undoes its distortion."""
    x = (u - parameters[CX]) / parameters[FOCAL]
    y = (v - parameters[CY]) / parameters[FOCAL]
    k1, k2 = parameters[K1], parameters[K2]
    distorted_r2, scale = x * x + y * y, 1.0
    for _ in range(MAX_NEWTON_STEPS):
        r2 = distorted_r2 * scale * scale
        error = scale * distortion_factor(k1, k2, r2) - 1
        if abs(error) < NEWTON_TOLERANCE:
            break
        slope = distortion_slope(k1, k2, r2)
        scale -= error / (slope if slope > MIN_SLOPE else MIN_SLOPE)
        if scale < MIN_SCALE:
            scale = MIN_SCALE
        elif scale > MAX_SCALE:
            scale = MAX_SCALE
    return x, y, scale


def quarter_turn(parameters: Parameters) -> tuple[float, ...]:
    focal, cx, cy, k1, k2 = parameters
    return focal, -cy, cx, k1, k2


RADIAL = CameraModel(
    name="RADIAL",
    colmap_id=3,
    parameter_names=("f", "cx", "cy", "k1", "k2"),
    project=project,
    unproject=unproject,
    distort_radius=distort_radius,
    quarter_turn=quarter_turn,
    special_cases={"SIMPLE_PINHOLE": ("f", "cx", "cy"), "SIMPLE_RADIAL": ("f", "cx", "cy", "k")},
)
