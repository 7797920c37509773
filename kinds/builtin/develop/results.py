"""The results of the `raw.develop` kinds, keyed by the digests of the original files."""

import msgspec

from slackwater.storage.assets import Asset
from slackwater.vision.images.panorama import View


class DevelopedImage(msgspec.Struct, frozen=True):
    jpeg: Asset
    width: int
    height: int
    frame: int | None = None
    """The frame's number, from zero, if the image comes from a video."""
    view: View | None = None
    """Which view the image is, if it comes from a panorama."""


class Developed(msgspec.Struct, frozen=True, tag=True, omit_defaults=True):
    images: list[DevelopedImage]
    """A still photo, or the chosen frames of a video. Each panorama is replaced by its views."""
    incomplete: bool = False
    """A part of the video is missing or damaged, and the frames come from the rest."""
