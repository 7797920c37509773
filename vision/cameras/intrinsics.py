"""What a user knows of the lens, in COLMAP's terms."""

import math
from typing import Self

import msgspec

from slackwater.errors import UsageError

_PARAMETERS = {
    "SIMPLE_PINHOLE": "f,cx,cy",
    "SIMPLE_RADIAL": "f,cx,cy,k",
    "RADIAL": "f,cx,cy,k1,k2",
    "SIMPLE_RADIAL_FISHEYE": "f,cx,cy,k",
    "RADIAL_FISHEYE": "f,cx,cy,k1,k2",
}
_FORMS = ", ".join(f"{model}:{names}" for model, names in _PARAMETERS.items())


class Intrinsics(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """The lens of every photo. Without `parameters`, only its projection is known."""

    model: str
    parameters: tuple[float, ...] = ()
    """In full-size pixels, with the first pixel's centre at (0.5, 0.5). They are not refined."""

    def __post_init__(self) -> None:
        if self.model not in _PARAMETERS:
            raise UsageError(f"intrinsics: {self.model!r} is not a model; give one of {_FORMS}")
        names = _PARAMETERS[self.model]
        if self.parameters and len(self.parameters) != len(names.split(",")):
            raise UsageError(f"intrinsics: {self.model} takes {names}; give all of them, or none")
        if not all(map(math.isfinite, self.parameters)) or min(self.parameters[:3], default=1) <= 0:
            raise UsageError("intrinsics: give finite numbers, with f, cx and cy in pixels above 0")

    @classmethod
    def parse(cls, text: str) -> Self:
        """From `MODEL` or `MODEL:f,cx,cy,...`."""
        model, _, numbers = text.partition(":")
        try:
            parameters = tuple(map(float, numbers.split(","))) if numbers else ()
        except ValueError as error:
            raise UsageError(f"intrinsics: {numbers!r} is not numbers; give {_FORMS}") from error
        return cls(model.strip().upper(), parameters)

    def __str__(self) -> str:
        """As `parse` takes it."""
        numbers = ",".join(repr(number).removesuffix(".0") for number in self.parameters)
        return f"{self.model}:{numbers}" if numbers else self.model

    @property
    def fisheye(self) -> bool:
        return self.model.endswith("FISHEYE")
