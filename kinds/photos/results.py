"""What `import.images` says of each file. Its items' keys are the files' absolute paths."""

import msgspec


class Photo(msgspec.Struct, frozen=True, kw_only=True, tag=True):
    name: str
    """Relative to the input folder, with forward slashes; unique within the task."""
    digest: str
    """SHA-256 of the file. Every later stage knows the photo by it."""
    width: int
    height: int
    """The stored pixels, not turned by EXIF."""
    orientation: int = 1
    """EXIF's, from 1 to 8."""
    camera: str = ""
    """Equal for photos that EXIF puts on one camera, lens and zoom; empty if it says nothing."""
    focal_px: float | None = None
    """From EXIF, in the stored pixels."""


class Skipped(msgspec.Struct, frozen=True, tag=True):
    """A file that cannot be used. It is a result and no failure, so the others go on."""

    reason: str
