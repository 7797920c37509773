"""The interface of a projection: all that the rest of the code may know about a kind of lens.

A ray is given by the point (x, y) where it meets the plane z = 1 of the camera's coordinate frame,
which has x to the right, y down and z forward. A pixel position is (u, v).
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeAlias

if TYPE_CHECKING:
    from slackwater.vision.arrays import Floats

Parameters: TypeAlias = "Sequence[float] | Floats"
Projected = tuple[float, float, float, float, float, float]
"""u, v, du/dx, du/dy, dv/dx, dv/dy"""

# Every projection's parameters begin with these. Further distortion coefficients follow.
FX, FY, CX, CY, K1, K2 = range(6)
FOCAL, PRINCIPAL_POINT, DISTORTION = slice(FX, CX), slice(CX, K1), slice(K1, None)


@dataclass(frozen=True, kw_only=True, eq=False)
class Projection:
    """The mapping between rays and pixels that a family of camera models shares.

    Write the functions in plain Python, with arithmetic and `math` alone. The mapper compiles them
    with numba itself, so other code can import a projection without loading numba or NumPy.
    """

    name: str
    parameter_names: tuple[str, ...]
    """`fx, fy, cx, cy`, and then OpenCV's distortion coefficients."""
    project: Callable[[Parameters, float, float, "Floats"], Projected]
    """`project(parameters, x, y, jacobian)` maps a ray to its pixel.

    The function also writes the derivatives of (u, v) by parameter k to `jacobian[:, k]`.
    """
    unproject: Callable[[Parameters, float, float], tuple[float, float]]
    """`unproject(parameters, u, v)` maps a pixel to its ray."""
    distort_radius: Callable[[Parameters, Any], Any]
    """`distort_radius(parameters, radii)` applies the radial distortion to an array of radii.

    A radius is a ray's angle from the axis for a fisheye, and that angle's tangent otherwise.
    """
    quarter_turn: Callable[[Parameters], tuple[float, ...]]
    """Returns the parameters for the image turned clockwise, which moves (u, v) to (-v, u)."""
    is_fisheye: bool = False
    """Whether the projection before distortion is equidistant, rather than perspective."""
    asymmetric_parameters: tuple[str, ...] = ()
    """The coefficients that `distort_radius` leaves out, such as tangential ones."""


def to_pixel(
    parameters: Parameters,
    distorted: tuple[float, float, float, float, float],
    jacobian: "Floats",
) -> Projected:
    """Applies the focal lengths and the principal point, and writes the derivatives by them.

    `distorted` is the distorted ray, and the entries xx, xy and yy of its symmetric Jacobian.
    """
    fx, fy = parameters[FX], parameters[FY]
    x, y, xx, xy, yy = distorted
    jacobian[0, FX], jacobian[0, FY], jacobian[0, CX], jacobian[0, CY] = x, 0.0, 1.0, 0.0
    jacobian[1, FX], jacobian[1, FY], jacobian[1, CX], jacobian[1, CY] = 0.0, y, 0.0, 1.0
    return fx * x + parameters[CX], fy * y + parameters[CY], fx * xx, fx * xy, fy * xy, fy * yy


def from_pixel(parameters: Parameters, u: float, v: float) -> tuple[float, float]:
    """Returns the distorted ray of a pixel."""
    return (u - parameters[CX]) / parameters[FX], (v - parameters[CY]) / parameters[FY]
