"""The `--intrinsics` option: what the user knows about the lens of some photos, or of all."""

import math
import re
from collections.abc import Sequence
from typing import NamedTuple, Self

import msgspec

from slackwater.errors import UsageError
from slackwater.vision.cameras import models
from slackwater.vision.cameras.camera_model import CameraModel, projection_names

_IN_PIXELS = "f", "fx", "fy", "cx", "cy"
_RADIALLY_SYMMETRIC = "f", "k", "k1", "k2", "k3", "k4"
_NAMED_VALUE = re.compile(r"\s*(\w+)\s*([=~])(.*)")


class Intrinsics(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """A camera model, and any of its parameters. The mapper estimates the others."""

    model: str
    """COLMAP's name of a camera model in `MODELS`, or of one of its `special_cases`."""
    parameters: tuple[float | None, ...] = ()
    """Values in the model's order, with None for an unknown one. Empty if all are unknown.

    Lengths are in full-size pixels, with the first pixel's centre at (0.5, 0.5).
    """
    refined: tuple[str, ...] = ()
    """The names of the parameters whose values are only a start. The other values are held."""
    selector: str = ""
    """The folder or EXIF camera model whose photos have this lens. Empty for all other photos."""

    def __post_init__(self) -> None:
        names = _accepted_model(self.model).parameter_names
        if self.parameters and len(self.parameters) != len(names):
            raise UsageError(
                f"intrinsics: {self.model} takes the {len(names)} values {','.join(names)}, "
                f"not {len(self.parameters)}; give all of them, or name those that you give, "
                f"as in {self.model}:cx=2000,cy=1500"
            )
        # Python reads bytes that are not UTF-8 as surrogates, which cannot be stored.
        if any("\ud800" <= character <= "\udfff" for character in self.selector):
            raise UsageError(f"intrinsics: {self.selector!r} is not UTF-8; rename the folder")
        given = self._given()
        if not all(map(math.isfinite, given.values())) or any(
            value <= 0 for name, value in given.items() if name in _IN_PIXELS
        ):
            raise UsageError("intrinsics: give finite numbers, with f, cx and cy in pixels above 0")
        if without_value := set(self.refined) - given.keys():
            raise UsageError(f"intrinsics: {min(without_value)} has no value to start from")
        fx, fy = ((name in given, name in self.refined) for name in ("fx", "fy"))
        if fx != fy:
            raise UsageError("intrinsics: give both fx and fy, and hold or refine both")

    @classmethod
    def parse(cls, text: str) -> Self:
        """Parses `MODEL`, `MODEL:f,cx,cy,...`, or named values such as `MODEL:f~2900,k2=0`.

        A value is held, unless `~` stands before it. Any of these may end in `@SELECTOR`.
        """
        # A lens has no @, so the selector may hold any character.
        lens, at, selector = text.partition("@")
        # A shell completes a folder's name with slashes.
        selector = selector.strip().removeprefix("./").rstrip("/")
        if at and not selector:
            raise UsageError(f"intrinsics: {text!r} names no folder or camera model after its @")
        model, _, values = lens.partition(":")
        model = model.strip().upper()
        entries = values.split(",") if values else []
        named = [found.groups() for entry in entries if (found := _NAMED_VALUE.fullmatch(entry))]
        if not named:
            return cls(model, tuple(map(_number, entries)), selector=selector)
        names = _accepted_model(model).parameter_names
        given = {name.lower(): _number(number) for name, _, number in named}
        if len(given) != len(entries) or not given.keys() <= set(names):
            raise UsageError(
                f"intrinsics: {model} takes {','.join(names)}; name each value that you give, once"
            )
        starts = {name.lower() for name, sign, _ in named if sign == "~"}
        refined = tuple(filter(starts.__contains__, names))
        return cls(model, tuple(map(given.get, names)), refined, selector)

    def __str__(self) -> str:
        """Returns the text that `parse` accepts."""
        numbers = {name: repr(value).removesuffix(".0") for name, value in self._given().items()}
        entries = list(numbers.values())
        if self.refined or None in self.parameters:
            entries = [f"{n}{'~' if n in self.refined else '='}{x}" for n, x in numbers.items()]
        lens = f"{self.model}:{','.join(entries)}" if entries else self.model
        return f"{lens}@{self.selector}" if self.selector else lens

    @property
    def camera_model(self) -> CameraModel:
        """The model that is written, such as RADIAL if the user gave SIMPLE_RADIAL."""
        return _accepted_model(self.model).camera_model

    @property
    def values(self) -> dict[str, float]:
        """The given values, by the names of the projection's parameters."""
        given = self._given().items()
        return {each: value for name, value in given for each in projection_names(name)}

    @property
    def estimated(self) -> set[str]:
        """The names of the projection's parameters that the mapper may change."""
        names = set(_accepted_model(self.model).parameter_names)
        names -= self._given().keys() - set(self.refined)
        return {each for name in names for each in projection_names(name)}

    @property
    def has_lengths(self) -> bool:
        """Whether any value is in pixels, and so fits only one image size."""
        return any(name in _IN_PIXELS for name in self._given())

    @property
    def depends_on_orientation(self) -> bool:
        """Whether any value would be another for the image turned on its side."""
        return any(name not in _RADIALLY_SYMMETRIC for name in self._given())

    def _given(self) -> dict[str, float]:
        named = zip(_accepted_model(self.model).parameter_names, self.parameters, strict=False)
        return {name: value for name, value in named if value is not None}


def parse_all(given: Intrinsics | str | Sequence[Intrinsics | str] | None) -> list[Intrinsics]:
    """Parses none, one or several intrinsics, and sorts them by selector, which must not repeat."""
    if given is None:
        return []
    listed = [given] if isinstance(given, str) or not isinstance(given, Sequence) else given
    by_selector: dict[str, Intrinsics] = {}
    for each in listed:
        parsed = Intrinsics.parse(each) if isinstance(each, str) else each
        if not isinstance(parsed, Intrinsics):
            raise UsageError(f"intrinsics: {each!r} is not text; give LENS or LENS@SELECTOR")
        if (other := by_selector.setdefault(parsed.selector, parsed)) != parsed:
            raise UsageError(
                f"intrinsics: {other} and {parsed} are for the same photos; "
                "give each its own folder or camera model, as LENS@SELECTOR"
            )
    return [by_selector[selector] for selector in sorted(by_selector)]


class _AcceptedModel(NamedTuple):
    """For one accepted name: the model that is written, and the parameters that the user gives."""

    camera_model: CameraModel
    parameter_names: tuple[str, ...]


def _accepted_model(name: str) -> _AcceptedModel:
    accepted = {
        each: _AcceptedModel(model, parameter_names)
        for model in models.MODELS
        for each, parameter_names in {
            **model.special_cases,
            model.name: model.parameter_names,
        }.items()
    }
    if name not in accepted:
        usage = ", ".join(f"{n}:{','.join(each.parameter_names)}" for n, each in accepted.items())
        raise UsageError(f"intrinsics: {name!r} is not a model; give one of {usage}")
    return accepted[name]


def _number(text: str) -> float:
    try:
        return float(text)
    except ValueError as error:
        raise UsageError(
            f"intrinsics: {text!r} is not a number; give values as in RADIAL:2900,2000,1500,0,0"
        ) from error
