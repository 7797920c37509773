"""The interface of a camera model: all that the rest of the code may know about a kind of lens.

A ray is given by the point (x, y) where it meets the plane z = 1 of the camera's coordinate frame,
which has x to the right, y down and z forward. A pixel position is (u, v).
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, TypeAlias

if TYPE_CHECKING:
    from slackwater.vision.arrays import Floats

Parameters: TypeAlias = "Sequence[float] | Floats"
Projection = tuple[float, float, float, float, float, float]
"""u, v, du/dx, du/dy, dv/dx, dv/dy"""


@dataclass(frozen=True, kw_only=True, eq=False)
class CameraModel:
    """One of COLMAP's camera models.

    Write the functions in plain Python, with arithmetic and `math` alone. The mapper compiles them
    with numba itself, so other code can import a model without loading numba or NumPy.
    """

    name: str
    """COLMAP's name."""
    colmap_id: int
    parameter_names: tuple[str, ...]
    """COLMAP's order: `f` or `fx, fy`, then `cx, cy`, then OpenCV's distortion coefficients."""
    project: Callable[[Parameters, float, float, "Floats"], Projection]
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
    is_radially_symmetric: bool = True
    """Whether `distort_radius` is all of the distortion. Tangential terms make this false."""
    fixed_parameters: tuple[str, ...] = ()
    """The names of the parameters that the mapper never refines."""
    special_cases: dict[str, tuple[str, ...]] = field(default_factory=dict)
    """Simpler COLMAP models that equal this one with its last parameters zero.

    Each one's name maps to its parameter names. `--intrinsics` accepts these models too, and such a
    camera is solved and written as this model.
    """

    @property
    def focal(self) -> slice:
        """The place of the one or two focal lengths among the parameters."""
        return slice(0, self.principal_point.start)

    @property
    def principal_point(self) -> slice:
        """The place of `cx, cy` among the parameters."""
        start = self.parameter_names.index("cx")
        return slice(start, start + 2)

    @property
    def distortion(self) -> slice:
        """The place of the distortion coefficients among the parameters."""
        return slice(self.principal_point.stop, len(self.parameter_names))
