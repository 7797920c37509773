"""COLMAP's camera models, each of which is a projection with some of its parameters."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from slackwater.vision.cameras.projection import Projection

# COLMAP's other names for a projection's parameters.
_ALIASES = {"f": ("fx", "fy"), "k": ("k1",)}


@dataclass(frozen=True, eq=False)
class CameraModel:
    name: str
    colmap_id: int
    projection: Projection
    parameter_names: tuple[str, ...]
    """In COLMAP's order. `f` stands for both focal lengths, and an absent coefficient is 0."""
    special_cases: dict[str, tuple[str, ...]] = field(default_factory=dict)
    """Simpler COLMAP models that `--intrinsics` accepts, and that are written as this one.

    Each one's name maps to its parameter names.
    """

    def to_projection(self, parameters: Sequence[float]) -> tuple[float, ...]:
        """Converts this model's parameters to its projection's."""
        named = zip(self.parameter_names, parameters, strict=True)
        values = {each: value for name, value in named for each in projection_names(name)}
        return tuple(values.get(name, 0.0) for name in self.projection.parameter_names)

    def from_projection(self, parameters: Sequence[float]) -> tuple[float, ...]:
        """Picks this model's parameters from its projection's."""
        values = dict(zip(self.projection.parameter_names, parameters, strict=True))
        return tuple(values[projection_names(name)[0]] for name in self.parameter_names)

    def can_hold(self, parameters: Sequence[float]) -> bool:
        """Whether `from_projection` loses nothing of these parameters."""
        return self.to_projection(self.from_projection(parameters)) == tuple(parameters)


def projection_names(name: str) -> tuple[str, ...]:
    """Returns the names of the projection's parameters that a model's parameter stands for."""
    return _ALIASES.get(name, (name,))
