"""The options that affect a 3D model, which a project remembers."""

import os
import shlex
from collections.abc import Iterable, Sequence
from typing import Literal, Self, get_args

import msgspec

from slackwater.errors import UsageError
from slackwater.kinds.builtin.importing.mask_search import MaskChoice
from slackwater.kinds.builtin.importing.scan import absolute
from slackwater.photos.option_values import FeatureMethod, Quality
from slackwater.vision.cameras.intrinsics import Intrinsics, parse_all


class Options(msgspec.Struct, frozen=True, kw_only=True):
    """The options of a model, as `reconstruct` describes them."""

    quality: Quality = "normal"
    features: FeatureMethod = "rootsift"
    intrinsics: str | tuple[str, ...] | None = None
    """One lens as its text, or several as a tuple."""
    masks: MaskChoice = None

    def as_flags(self) -> str:
        """The options that differ from the defaults, as command-line flags."""
        defaults = msgspec.structs.asdict(Options())
        chosen = msgspec.structs.asdict(self).items()
        return " ".join(
            f"--no-{name}" if each is False else f"--{name} {shlex.quote(each)}"
            for name, value in chosen
            if value != defaults[name]
            for each in (value if isinstance(value, tuple) else [value])
        )


class OptionChanges(msgspec.Struct, frozen=True):
    """The options that one call gives. None leaves an option as it is."""

    quality: Quality | None = None
    features: FeatureMethod | None = None
    intrinsics: str | Sequence[str] | None = None
    """Each replaces the remembered lens with its selector, and leaves the others."""
    reset: bool = False
    """Whether to start from the defaults, and not from the remembered options."""
    masks: MaskChoice = None

    def checked(self) -> Self:
        """Refuses unknown values, and returns the changes with `intrinsics` in its normal form."""
        for choice, allowed in ((self.quality, Quality), (self.features, FeatureMethod)):
            if choice is not None:
                check_choice(choice, allowed)
        return msgspec.structs.replace(self, intrinsics=lens_option(parse_all(self.intrinsics)))

    def applied_to(self, remembered: Options) -> Options:
        before = Options() if self.reset else remembered
        lenses = *parse_all(before.intrinsics), *parse_all(self.intrinsics)
        return Options(
            quality=self.quality or before.quality,
            features=self.features or before.features,
            intrinsics=lens_option(lenses),
            masks=before.masks if self.masks is None else self.masks,
        )


def lens_option(lenses: Iterable[Intrinsics]) -> str | tuple[str, ...] | None:
    """The option as a project remembers it: the last lens for each selector, in their order."""
    by_selector = {lens.selector: str(lens) for lens in lenses}
    texts = tuple(text for _, text in sorted(by_selector.items()))
    return texts[0] if len(texts) == 1 else texts or None


def mask_option(masks: str | os.PathLike[str] | Literal[False] | None) -> MaskChoice:
    """The option as a project remembers it, with an absolute path."""
    if masks is None or masks is False:
        return masks
    if not isinstance(masks, str | os.PathLike) or not os.fspath(masks):
        raise UsageError(f"{masks!r} names no masks: give the path of their folder")
    return absolute(masks)


def check_choice(choice: object, allowed: object) -> None:
    """Refuses a value that the `Literal` type `allowed` does not list."""
    if choice not in get_args(allowed):
        raise UsageError(f"{choice!r} is not one of {', '.join(get_args(allowed))}")
