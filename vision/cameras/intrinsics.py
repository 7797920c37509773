"""The `--intrinsics` option: the camera model of all photos, and optionally its parameters."""

import math
from typing import NamedTuple, Self

import msgspec

from slackwater.errors import UsageError
from slackwater.vision.cameras import models
from slackwater.vision.cameras.camera_model import CameraModel


class Intrinsics(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """What the user knows about the lens. Without `parameters`, the mapper estimates them."""

    model: str
    """COLMAP's name of a camera model in `MODELS`, or of one of its `special_cases`."""
    parameters: tuple[float, ...] = ()
    """Fixed values in full-size pixels, with the first pixel's centre at (0.5, 0.5)."""

    def __post_init__(self) -> None:
        if self.model not in _accepted_models():
            raise UsageError(f"intrinsics: {self.model!r} is not a model; give one of {_usage()}")
        model, names = _accepted_models()[self.model]
        if self.parameters and len(self.parameters) != len(names):
            raise UsageError(
                f"intrinsics: {self.model} takes {','.join(names)}; give all of them, or none"
            )
        in_pixels = self.parameters[: model.distortion.start]
        if not all(map(math.isfinite, self.parameters)) or any(each <= 0 for each in in_pixels):
            raise UsageError("intrinsics: give finite numbers, with f, cx and cy in pixels above 0")

    @classmethod
    def parse(cls, text: str) -> Self:
        """Parses `MODEL` or `MODEL:f,cx,cy,...`."""
        model, _, numbers = text.partition(":")
        try:
            parameters = tuple(map(float, numbers.split(","))) if numbers else ()
        except ValueError as error:
            raise UsageError(
                f"intrinsics: {numbers!r} is not a list of numbers; give {_usage()}"
            ) from error
        return cls(model.strip().upper(), parameters)

    def __str__(self) -> str:
        """Returns the text that `parse` accepts."""
        numbers = ",".join(repr(number).removesuffix(".0") for number in self.parameters)
        return f"{self.model}:{numbers}" if numbers else self.model

    @property
    def camera_model(self) -> CameraModel:
        """The model that is solved and written, such as RADIAL if the user gave SIMPLE_RADIAL."""
        return _accepted_models()[self.model].camera_model


class _AcceptedModel(NamedTuple):
    """For one accepted name: the model that is solved, and the parameters that the user gives."""

    camera_model: CameraModel
    parameter_names: tuple[str, ...]


def _accepted_models() -> dict[str, _AcceptedModel]:
    return {
        name: _AcceptedModel(model, parameter_names)
        for model in models.MODELS
        for name, parameter_names in {
            **model.special_cases,
            model.name: model.parameter_names,
        }.items()
    }


def _usage() -> str:
    accepted = _accepted_models().items()
    return ", ".join(f"{name}:{','.join(each.parameter_names)}" for name, each in accepted)
