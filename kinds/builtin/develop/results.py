"""The results of the `raw.develop` kinds, keyed by the digests of the original files."""

import msgspec

from slackwater.storage.assets import Asset


class DevelopedImage(msgspec.Struct, frozen=True):
    jpeg: Asset
    width: int
    height: int
    frame: int | None = None
    """The frame's number, from zero, if the image comes from a video."""


class Developed(msgspec.Struct, frozen=True, tag=True, omit_defaults=True):
    images: list[DevelopedImage]
    """One image for a still photo, and the chosen frames for a video."""
    incomplete: bool = False
    """A part of the video is missing or damaged, and the frames come from the rest."""
