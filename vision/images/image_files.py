"""Opening a photo's file with Pillow, and turning each failure into an error for the user."""

import errno
import hashlib
import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from io import BufferedReader
from pathlib import Path
from typing import BinaryIO

from PIL import ExifTags, Image, UnidentifiedImageError

from slackwater.errors import DataError, MachineError

# The largest sensors in phones and medium-format cameras have 200 million pixels.
MAX_PIXELS = 250_000_000

END_OF_JPEG = b"\xff\xd9"
ENDS_EARLY = "file ends early or is damaged (copy it again)"
_TOO_LARGE = f"more than {MAX_PIXELS // 10**6} million pixels (scale it down)"
_UNKNOWN_FORMAT = "not a JPEG, PNG, TIFF, WebP or HEIC image, or damaged (copy or export it again)"
# What Pillow and libheif raise on damaged bytes.
_DECODE_ERRORS = (OSError, ValueError, SyntaxError, EOFError, RuntimeError, TypeError, LookupError)
_END_MARKERS = {"JPEG": END_OF_JPEG, "MPO": END_OF_JPEG, "PNG": b"IEND"}
_TAIL_BYTES = 4096

# Pillow's own limit would refuse real cameras, and it warns of odd metadata that does no harm.
Image.MAX_IMAGE_PIXELS = MAX_PIXELS
warnings.filterwarnings("ignore", module=r"PIL\.")


class UnusablePhotoError(DataError):
    """A file cannot be decoded. Its bytes are at fault, so no retry can help."""

    def __init__(self, path: str | Path, reason: str) -> None:
        super().__init__(f"{path}: {reason}")
        self.reason = reason


@contextmanager
def reading(path: str | Path) -> Iterator[BufferedReader]:
    """Opens a file for reading. An I/O error may be temporary, so it becomes a `MachineError`."""
    try:
        with Path(path).open("rb") as file:
            yield file
    except (FileNotFoundError, NotADirectoryError) as error:
        raise DataError(
            f"{path}: the photo is gone, but is still needed (put it back, or --forget it)"
        ) from error
    except OSError as error:
        raise MachineError(
            f"{path}: cannot be read: {error.strerror} (check its drive, or leave the photo out)"
        ) from error


def read_unchanged(path: str | Path, digest: str) -> bytes:
    """The file's bytes. Raises `DataError` if it has changed or gone."""
    with reading(path) as file:
        data = file.read()
    check_unchanged(path, hashlib.sha256(data).hexdigest(), digest)
    return data


def digest_of(file: BufferedReader) -> str:
    return hashlib.file_digest(file, "sha256").hexdigest()


def check_unchanged(path: str | Path, digest: str, digest_at_import: str) -> None:
    if digest != digest_at_import:
        raise DataError(
            f"{path}: the photo has changed since it was imported (put it back, or --forget it)"
        )


def check_size(path: str | Path, width: int, height: int) -> None:
    if width * height > MAX_PIXELS:
        raise UnusablePhotoError(path, _TOO_LARGE)


@contextmanager
def opened(path: str | Path, file: BinaryIO, *other_formats: str) -> Iterator[Image.Image]:
    """Opens an image and reads its header. Decoding errors become `UnusablePhotoError`.

    `other_formats` are Pillow's names of the formats to accept besides those of photos.
    """
    file.seek(0)
    start = file.read(8)
    # Only these parsers ever see a file, whatever it claims to be. The JPEG one also opens MPO.
    formats = ["JPEG", "PNG", "TIFF", "WEBP", *other_formats]
    if start[4:] == b"ftyp":
        import pillow_heif

        pillow_heif.register_heif_opener(decode_threads=1, thumbnails=False, depth_images=False)
        formats = ["HEIF"]
    try:
        image = Image.open(file, formats=formats)
        check_size(path, *image.size)
        yield image
    except Image.DecompressionBombError as error:
        raise UnusablePhotoError(path, _TOO_LARGE) from error
    except UnidentifiedImageError as error:
        raise UnusablePhotoError(path, _UNKNOWN_FORMAT) from error
    except _DECODE_ERRORS as error:
        # The operating system's errors have an errno, and Pillow's have none.
        if isinstance(error, OSError) and error.errno not in (None, errno.EINVAL):
            raise
        raise UnusablePhotoError(path, ENDS_EARLY) from error


def ends_early(image: Image.Image, file: BinaryIO) -> bool:
    """Whether a JPEG or PNG lacks its end marker. False for other formats.

    `file` must be positioned where opening `image` left it, after the tags.
    """
    if (marker := _END_MARKERS.get(image.format or "")) is None:
        return False
    start, end = file.tell(), file.seek(0, os.SEEK_END)
    # Nearly always the marker is last, but a phone may append a video.
    for at in (max(end - _TAIL_BYTES, start), start):
        file.seek(at)
        if marker in file.read():
            return False
    return True


def decodes_at_reduced_size(image: Image.Image) -> bool:
    """True for a baseline JPEG. No other format decodes without its full size in memory."""
    return image.format in ("JPEG", "MPO") and not image.info.get("progressive")


def fully_decoded_size(path: str | Path) -> tuple[int, int]:
    """The file's width and height if it can be decoded only at full size, for memory estimates.

    Returns (0, 0) for a baseline JPEG, and for a file that cannot be opened.
    """
    try:
        with reading(path) as file, opened(path, file) as image:
            return (0, 0) if decodes_at_reduced_size(image) else image.size
    except (DataError, MachineError):
        return 0, 0


def applied_orientation(image: Image.Image) -> int:
    """The EXIF orientation by which this format's loader turns the stored pixels."""
    if image.format == "TIFF":
        return valid_orientation(image.getexif().get(ExifTags.Base.Orientation))
    if image.format == "HEIF":
        return valid_orientation(image.info.get("original_orientation"))
    return 1


def valid_orientation(value: object) -> int:
    """The value if it is an EXIF orientation, and otherwise 1 (upright)."""
    return value if isinstance(value, int) and 1 <= value <= 8 else 1


def stored_size(image: Image.Image) -> tuple[int, int]:
    """The width and height of the stored pixels, before any orientation is applied."""
    return (image.height, image.width) if applied_orientation(image) >= 5 else image.size
