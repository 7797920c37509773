"""What the `raw.develop` kinds give for each file. Their items' keys are the files' digests."""

import msgspec

from slackwater.storage.assets import Asset


class DevelopedImage(msgspec.Struct, frozen=True):
    jpeg: Asset
    width: int
    height: int
    frame: int | None = None
    """Its number in a video, from zero."""


class Developed(msgspec.Struct, frozen=True, tag=True, omit_defaults=True):
    images: list[DevelopedImage]
    """One for a still, and the chosen frames for a video."""
    incomplete: bool = False
    """A part of the video is missing or damaged, and the frames come from the rest."""
