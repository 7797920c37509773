"""COLMAP's OPENCV model, defined only here, as proof that a camera model takes one file.

It has what the listed models lack: two focal lengths, tangential terms, more parameters than a pose
has, and one parameter that is held fixed.
"""

from slackwater.vision.cameras.camera_model import CameraModel
from slackwater.vision.cameras.models.radial import distortion_factor

FX, FY, CX, CY, K1, K2, P1, P2 = range(8)


def distort(parameters, x, y):
    """Returns the distorted ray, and the three entries of its symmetric Jacobian."""
    k1, k2, p1, p2 = parameters[K1], parameters[K2], parameters[P1], parameters[P2]
    r2 = x * x + y * y
    factor, slope = distortion_factor(k1, k2, r2), 2 * k1 + 4 * k2 * r2
    return (
        x * factor + 2 * p1 * x * y + p2 * (r2 + 2 * x * x),
        y * factor + 2 * p2 * x * y + p1 * (r2 + 2 * y * y),
        factor + slope * x * x + 2 * p1 * y + 6 * p2 * x,
        slope * x * y + 2 * p1 * x + 2 * p2 * y,
        factor + slope * y * y + 2 * p2 * x + 6 * p1 * y,
    )


def project(parameters, x, y, jacobian):
    fx, fy, r2 = parameters[FX], parameters[FY], x * x + y * y
    xd, yd, xx, xy, yy = distort(parameters, x, y)
    jacobian[0, FX], jacobian[0, FY], jacobian[0, CX], jacobian[0, CY] = xd, 0.0, 1.0, 0.0
    jacobian[1, FX], jacobian[1, FY], jacobian[1, CX], jacobian[1, CY] = 0.0, yd, 0.0, 1.0
    jacobian[0, K1], jacobian[0, K2] = fx * x * r2, fx * x * r2 * r2
    jacobian[1, K1], jacobian[1, K2] = fy * y * r2, fy * y * r2 * r2
    jacobian[0, P1], jacobian[0, P2] = fx * 2 * x * y, fx * (r2 + 2 * x * x)
    jacobian[1, P1], jacobian[1, P2] = fy * (r2 + 2 * y * y), fy * 2 * x * y
    return fx * xd + parameters[CX], fy * yd + parameters[CY], fx * xx, fx * xy, fy * xy, fy * yy


def unproject(parameters, u, v):
    x = target_x = (u - parameters[CX]) / parameters[FX]
    y = target_y = (v - parameters[CY]) / parameters[FY]
    for _ in range(8):  # Newton's method
        xd, yd, xx, xy, yy = distort(parameters, x, y)
        dx, dy, determinant = xd - target_x, yd - target_y, xx * yy - xy * xy
        x, y = x - (yy * dx - xy * dy) / determinant, y - (xx * dy - xy * dx) / determinant
    return x, y


def distort_radius(parameters, radii):
    return radii * distortion_factor(parameters[K1], parameters[K2], radii**2)


def quarter_turn(parameters):
    fx, fy, cx, cy, k1, k2, p1, p2 = parameters
    return fy, fx, -cy, cx, k1, k2, p2, -p1


OPENCV = CameraModel(
    name="OPENCV",
    colmap_id=4,
    parameter_names=("fx", "fy", "cx", "cy", "k1", "k2", "p1", "p2"),
    project=project,
    unproject=unproject,
    distort_radius=distort_radius,
    quarter_turn=quarter_turn,
    is_radially_symmetric=False,
    fixed_parameters=("k2",),
)
