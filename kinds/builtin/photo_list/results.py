"""The photo list, as the results of `UpdatePhotoList`: an entry for each file."""

import re
from typing import Literal

import msgspec

from slackwater.kinds.builtin.photo import MaskSources, Photo
from slackwater.vision.images.panorama import whole_image_name

DEVELOPED_FOLDER = "developed"
"""A developed JPEG's name in the 3D model starts with this folder, as in `developed/a.jpg`."""

_FRAME_NAME = re.compile(r"(.*)-([0-9]{6,})\.jpg")

Role = Literal["used", "skipped", "passed over", "forgotten"]
"""What becomes of a file. Projects store these strings, so they cannot change.

used         it goes on to the later stages
skipped      it cannot be used, and is reported with the reason
passed over  it duplicates or masks another photo, and is not reported
forgotten    the user has excluded it
"""


class Entry(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """What the project knows of one file."""

    name: str
    """The file's name, unique in the project, with forward slashes."""
    scan_set: str
    photo: Photo | None
    """None if the file cannot be read as a photo."""
    role: Role = "used"
    reason: str = ""
    """Why the file is skipped."""
    kept: bool = False
    """The user gave `--keep`: use the photo even if triage rejects it or it has a twin."""
    image_name: str = ""
    """The developed image's name in the 3D model, if there is one. Video frames add a number."""
    forgotten_frames: tuple[int, ...] = ()
    """The numbers of a video's frames that the user has forgotten."""
    masks: MaskSources | None = None
    """What hides parts of the photo, if anything may."""

    @property
    def mask_digests(self) -> tuple[str, ...]:
        """The digests of the files that the photo's mask is made of."""
        if self.masks is None:
            return ()
        return self.masks.file.digest if self.masks.file else "", self.masks.alpha

    def frame_name(self, frame: int) -> str:
        return f"{self.image_name.removesuffix('.jpg')}-{frame:06}.jpg"

    def frame_named(self, name: str) -> int | None:
        """The frame's number if `name` names one of this video's frames, and otherwise None."""
        is_video = self.photo and self.photo.form == "video"
        found = _FRAME_NAME.fullmatch(self._without_view(name)) if is_video else None
        return int(found[2]) if found and f"{found[1]}.jpg" == self.image_name else None

    def is_named(self, name: str) -> bool:
        """Whether `name` is that of the file, of its developed image, or of a view of it."""
        return name in (self.name, self.image_name) or self._without_view(name) == self.image_name

    def _without_view(self, name: str) -> str:
        return whole_image_name(name) if self.photo and self.photo.panorama else name


Entries = dict[str, Entry]
"""Entries by the absolute path at which each file was last seen.

A photo whose file was overwritten by another has the key `path/digest`.
"""
