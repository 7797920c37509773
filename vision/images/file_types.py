"""The types of photo file: their suffixes, and which ones need developing. Loads no library."""

from pathlib import PurePath
from typing import Literal

Form = Literal["plain", "heif", "raw", "video"]
"""How a file holds its pixels. The plain formats are JPEG, PNG, TIFF and WebP."""

MIRRORED = frozenset({2, 4, 5, 7})
"""The EXIF orientations that mirror. No camera pose can explain their stored pixels."""

PHOTO_SUFFIXES = frozenset(
    {".jpg", ".jpeg", ".jpe", ".jfif", ".mpo", ".png", ".tif", ".tiff", ".webp"}
    | {".heic", ".heif", ".hif"}
)
RAW_SUFFIXES = frozenset(
    {".3fr", ".arw", ".cr2", ".cr3", ".crw", ".dng", ".erf", ".gpr", ".iiq", ".kdc", ".mef", ".mos"}
    | {".mrw", ".nef", ".nrw", ".orf", ".pef", ".raf", ".raw", ".rw2", ".rwl", ".srw", ".x3f"}
    | {".dcr", ".fff", ".sr2", ".srf"}
)
VIDEO_SUFFIXES = frozenset(
    {".3gp", ".avi", ".m2ts", ".m4v", ".mkv", ".mov", ".mp4", ".mpg", ".mts", ".webm", ".wmv"}
    | {".mpeg", ".mxf"}
)


def form_by_suffix(path: str | PurePath) -> Literal["raw", "video"] | None:
    """The forms that only a suffix reveals: most RAW files look like TIFF, and videos like HEIF."""
    suffix = PurePath(path).suffix.lower()
    if suffix in RAW_SUFFIXES:
        return "raw"
    return "video" if suffix in VIDEO_SUFFIXES else None


def needs_developing(form: Form, orientation: int) -> bool:
    """Whether a photo must be converted to an upright JPEG before other tools can use it."""
    return form != "plain" or orientation in MIRRORED
