"""The formats of photo files: their suffixes, and which ones need developing.

This module imports neither Pillow nor OpenCV, so that listing files does not load them.
"""

from pathlib import PurePath
from typing import Literal

FileFormat = Literal["plain", "heif", "raw", "video"]
"""A file's format, by the decoder that it needs. "plain" is JPEG, PNG, TIFF or WebP."""

MIRRORED = frozenset({2, 4, 5, 7})
"""The EXIF orientations that mirror. No camera pose can explain their stored pixels."""

PHOTO_SUFFIXES = frozenset(
    {".jpg", ".jpeg", ".jpe", ".jfif", ".mpo", ".png", ".tif", ".tiff", ".webp"}
    | {".heic", ".heif", ".hif"}
)
MASK_SUFFIXES = PHOTO_SUFFIXES | {".bmp"}
RAW_SUFFIXES = frozenset(
    {".3fr", ".arw", ".cr2", ".cr3", ".crw", ".dng", ".erf", ".gpr", ".iiq", ".kdc", ".mef", ".mos"}
    | {".mrw", ".nef", ".nrw", ".orf", ".pef", ".raf", ".raw", ".rw2", ".rwl", ".srw", ".x3f"}
    | {".dcr", ".fff", ".sr2", ".srf"}
)
VIDEO_SUFFIXES = frozenset(
    {".3gp", ".avi", ".m2ts", ".m4v", ".mkv", ".mov", ".mp4", ".mpg", ".mts", ".webm", ".wmv"}
    | {".mpeg", ".mxf"}
)


def format_by_suffix(path: str | PurePath) -> Literal["raw", "video"] | None:
    """The format if the suffix is that of a RAW file or a video, or else None.

    The content cannot tell these: most RAW files start like a TIFF, and most videos like a HEIF.
    """
    suffix = PurePath(path).suffix.lower()
    if suffix in RAW_SUFFIXES:
        return "raw"
    return "video" if suffix in VIDEO_SUFFIXES else None


def needs_developing(file_format: FileFormat, orientation: int) -> bool:
    """Whether a photo must be converted to an upright JPEG before other tools can use it."""
    return file_format != "plain" or orientation in MIRRORED
