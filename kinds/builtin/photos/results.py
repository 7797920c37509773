"""How photos are described: by `import.images` from their headers, and then by each later stage.

The keys of these stages' items are the files' absolute paths. No result holds a path, so moving
the files recomputes nothing.
"""

from typing import Literal

import msgspec

from slackwater.storage.assets import Asset
from slackwater.vision.geo.fix import GpsFix

Form = Literal["plain", "heif", "raw", "video"]
"""Plain is what other tools read: JPEG, PNG, TIFF and WebP."""

MIRRORED = frozenset({2, 4, 5, 7})
"""The EXIF orientations whose stored pixels no camera pose can explain."""


def needs_developing(form: Form, orientation: int) -> bool:
    return form != "plain" or orientation in MIRRORED


class WorkingCopy(msgspec.Struct, frozen=True):
    """A reduced JPEG in the project. Stages read it, so that they need the original no more."""

    asset: Asset
    columns: int
    rows: int
    scale: float
    """The photo's pixels for each of its own. The last row and column may be partial."""
    turns: int
    """Anticlockwise quarter turns from the image that the model names."""


class Photo(msgspec.Struct, frozen=True, kw_only=True, tag=True, omit_defaults=True):
    name: str
    """From `import.images`, the file's own. From the campaign on, its unique name in the model."""
    digest: str
    """SHA-256 of the image file. Every later stage knows the photo by it."""
    width: int
    height: int
    """The stored pixels, not turned by EXIF; or the working copy's frame, if that has `turns`."""
    orientation: int = 1
    """EXIF's, from 1 to 8: how these pixels are shown upright."""
    form: Form = "plain"
    camera: str = ""
    """Equal for photos that EXIF puts on one camera, lens and zoom; empty if it says nothing."""
    camera_model: str = ""
    focal_px: float | None = None
    """From EXIF, in full-size pixels."""
    captured_at_s: float | None = None
    """Since 1970 on the camera's own clock, whatever its time zone."""
    unique_id: str = ""
    """EXIF's, which some cameras give to both files of a shot and some to all that they write."""
    gps: GpsFix | None = None
    tiny_image: bytes = b""
    """Grey, `TINY_SIDE` pixels each way, to tell an edit from another shot. Triage drops it."""
    truncated: bool = False
    """Import saw that the file ends early, which not every format shows. Triage drops it."""
    scan_set: str = ""
    developed: Asset | None = None
    """The JPEG that the model names, where other tools cannot use the original."""
    working_copy: WorkingCopy | None = None
    doubts: tuple[str, ...] = ()
    """Why triage finds it suspect. A good photo has none."""

    @property
    def needs_developing(self) -> bool:
        return needs_developing(self.form, self.orientation)


class Skipped(msgspec.Struct, frozen=True, tag=True, omit_defaults=True):
    """A file that cannot be used. It is a result and no failure, so the others go on."""

    reason: str
    name: str = ""
    """Given by triage, since a video's frame has no file to be named after."""
    unreachable: bool = False
    """It could not be opened, which says nothing of its content."""
