"""Recognising companions: the thumbnails and Live Photo clips that only accompany a photo.

These checks read file sizes and metadata, since a real photo or video could have any name.
"""

import re
from collections.abc import Iterable
from pathlib import Path

from slackwater.vision.images import iso_boxes

# A clip lasts about three seconds. A longer video is kept, even if it has a clip's metadata.
MAX_CLIP_S = 6.0
# A thumbnail is a JPEG of some hundred pixels a side, and much smaller than its photo.
MAX_THUMBNAIL_BYTES = 256 * 2**10
MAX_THUMBNAIL_SHARE = 1 / 3

# Apple's clip has the first of these among its metadata keys, and a track named by the second.
_LIVE_PHOTO_KEYS = (
    b"com.apple.quicktime.content.identifier",
    b"com.apple.quicktime.still-image-time",
)
# Android marks the photo instead, in its XMP. The clip is embedded in the photo, and becomes a
# file of its own only on export.
_MOTION_PHOTO_FLAG = re.compile(rb"Camera:(MotionPhoto|MicroVideo)(=[\"']|>)1")
_METADATA_BYTES = 256 * 2**10


def is_clip(video: Path, photos: Iterable[Path]) -> bool:
    """Whether the video is the moving part of one of these Live Photos or motion photos."""
    if not video.is_file():  # opening a named pipe would block
        return False
    with video.open("rb") as file:
        if not 0 < _duration_s(iso_boxes.find(file, b"moov", b"mvhd", max_bytes=32)) <= MAX_CLIP_S:
            return False
        movie = iso_boxes.find(file, b"moov", max_bytes=_METADATA_BYTES)
    return any(key in movie for key in _LIVE_PHOTO_KEYS) or any(map(_is_motion_photo, photos))


def is_thumbnail(file: Path, photos: Iterable[Path]) -> bool:
    """Whether the file is small enough to be a thumbnail of one of these photos."""
    largest = max(photo.stat().st_size for photo in photos)
    return file.stat().st_size <= min(MAX_THUMBNAIL_BYTES, MAX_THUMBNAIL_SHARE * largest)


def are_thumbnails(files: Iterable[Path]) -> bool:
    """Whether all files are as small as thumbnails. For files with no photo to compare them to."""
    return all(file.stat().st_size <= MAX_THUMBNAIL_BYTES for file in files)


def _duration_s(header: bytes) -> float:
    """The duration in an `mvhd` box, or zero if unknown. Version 1 has 64-bit times."""
    if header.startswith(b"\1"):
        rate, ticks = header[20:24], header[24:32]
    else:
        rate, ticks = header[12:16], header[16:20]
    return int.from_bytes(ticks) / int.from_bytes(rate) if any(rate) else 0.0


def _is_motion_photo(photo: Path) -> bool:
    if not photo.is_file():
        return False
    with photo.open("rb") as file:
        return _MOTION_PHOTO_FLAG.search(file.read(_METADATA_BYTES)) is not None
