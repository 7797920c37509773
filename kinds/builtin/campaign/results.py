"""What `acquisition_campaign.run` says of each file. Its items' keys are where they were seen."""

import re
from typing import Literal

import msgspec

from slackwater.kinds.builtin.photos.results import Photo

DEVELOPED_FOLDER = "developed"
"""Starts the model's name for each image that is written into the project."""

_FRAME = re.compile(r"(.*)-([0-9]{6,})\.jpg")

Role = Literal["used", "skipped", "passed over", "forgotten"]
"""A skipped file is reported, with its reason. One that is passed over adds nothing to a photo."""


class Entry(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    name: str
    """The file's, unique in the project, with forward slashes."""
    scan_set: str
    photo: Photo | None
    """None where the file is no photo."""
    role: Role = "used"
    reason: str = ""
    kept: bool = False
    """The user wants it, whatever triage or the evidence of a twin says."""
    image_name: str = ""
    """The model's name for its developed image, if it needs one. A video's frames extend it."""
    forgotten_frames: tuple[int, ...] = ()

    def frame_name(self, frame: int) -> str:
        return f"{self.image_name.removesuffix('.jpg')}-{frame:06}.jpg"

    def frame_named(self, name: str) -> int | None:
        """The number of this video's frame, if `name` is one of its frames' names."""
        found = _FRAME.fullmatch(name) if self.photo and self.photo.form == "video" else None
        return int(found[2]) if found and f"{found[1]}.jpg" == self.image_name else None


Entries = dict[str, Entry]
"""By path."""
