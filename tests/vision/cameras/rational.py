"""COLMAP's FULL_OPENCV model, defined only here, as proof that a projection takes one file.

Its radial distortion is a ratio of two polynomials, and it has more parameters than the others.
"""

from slackwater.vision.cameras.camera_model import CameraModel
from slackwater.vision.cameras.projection import FX, FY, K1, K2, Projection, from_pixel, to_pixel

P1, P2, K3, K4, K5, K6 = range(K2 + 1, K2 + 7)


def polynomial(a, b, c, r2):
    """Returns the value, and its derivative by `r2`."""
    return 1 + r2 * (a + r2 * (b + r2 * c)), a + r2 * (2 * b + 3 * r2 * c)


def radial(parameters, r2):
    """Returns the factor on the radius, its derivative by `r2`, and its denominator."""
    above, above_slope = polynomial(parameters[K1], parameters[K2], parameters[K3], r2)
    below, below_slope = polynomial(parameters[K4], parameters[K5], parameters[K6], r2)
    return above / below, (above_slope - above / below * below_slope) / below, below


def distort(parameters, x, y):
    p1, p2, r2 = parameters[P1], parameters[P2], x * x + y * y
    factor, slope, _ = radial(parameters, r2)
    return (
        x * factor + 2 * p1 * x * y + p2 * (r2 + 2 * x * x),
        y * factor + 2 * p2 * x * y + p1 * (r2 + 2 * y * y),
        factor + 2 * slope * x * x + 2 * p1 * y + 6 * p2 * x,
        2 * slope * x * y + 2 * p1 * x + 2 * p2 * y,
        factor + 2 * slope * y * y + 2 * p2 * x + 6 * p1 * y,
    )


def project(parameters, x, y, jacobian):
    fx, fy, r2 = parameters[FX], parameters[FY], x * x + y * y
    factor, _, below = radial(parameters, r2)
    power = 1 / below
    for upper, lower in ((K1, K4), (K2, K5), (K3, K6)):
        power *= r2
        jacobian[0, upper], jacobian[1, upper] = fx * x * power, fy * y * power
        jacobian[0, lower], jacobian[1, lower] = -fx * x * power * factor, -fy * y * power * factor
    jacobian[0, P1], jacobian[0, P2] = fx * 2 * x * y, fx * (r2 + 2 * x * x)
    jacobian[1, P1], jacobian[1, P2] = fy * (r2 + 2 * y * y), fy * 2 * x * y
    return to_pixel(parameters, distort(parameters, x, y), jacobian)


def unproject(parameters, u, v):
    x, y = target_x, target_y = from_pixel(parameters, u, v)
    for _ in range(8):  # Newton's method
        xd, yd, xx, xy, yy = distort(parameters, x, y)
        dx, dy, determinant = xd - target_x, yd - target_y, xx * yy - xy * xy
        x, y = x - (yy * dx - xy * dy) / determinant, y - (xx * dy - xy * dx) / determinant
    return x, y


def quarter_turn(parameters):
    fx, fy, cx, cy, k1, k2, p1, p2, *others = parameters
    return fy, fx, -cy, cx, k1, k2, p2, -p1, *others


RATIONAL = Projection(
    name="rational",
    parameter_names=("fx", "fy", "cx", "cy", "k1", "k2", "p1", "p2", "k3", "k4", "k5", "k6"),
    project=project,
    unproject=unproject,
    distort_radius=lambda parameters, radii: radii * radial(parameters, radii**2)[0],
    quarter_turn=quarter_turn,
    asymmetric_parameters=("p1", "p2"),
)
FULL_OPENCV = CameraModel("FULL_OPENCV", 6, RATIONAL, RATIONAL.parameter_names)
