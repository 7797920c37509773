"""Opening a RAW file with LibRaw, and finding its camera's tags."""

import io
from collections.abc import Iterator
from contextlib import contextmanager

import rawpy
from PIL import ExifTags

from slackwater.kinds.photos import exif, formats

_UNKNOWN = "not a RAW file that LibRaw knows, or damaged (copy it again, or export it as JPEG)"
_TIFF_HEADERS = {b"II": b"II*\0", b"MM": b"MM\0*"}
# LibRaw's flip has a bit each for mirroring left and right, mirroring up and down, and transposing.
_ORIENTATION_OF_FLIP = (1, 2, 4, 3, 5, 8, 6, 7)


@contextmanager
def opened(path: str, data: bytes) -> Iterator[rawpy.RawPy]:
    """Reads the header. What goes wrong with the image inside is an `UnusablePhotoError`."""
    with rawpy.RawPy() as sensor:
        try:
            sensor.open_buffer(io.BytesIO(data))
            formats.check_size(path, sensor.sizes.raw_width, sensor.sizes.raw_height)
            yield sensor
        except rawpy.LibRawUnsufficientMemoryError as error:
            raise MemoryError from error
        except rawpy.LibRawError as error:
            raise formats.UnusablePhotoError(path, _UNKNOWN) from error


def orientation(sensor: rawpy.RawPy) -> int:
    return _ORIENTATION_OF_FLIP[sensor.sizes.flip & 7]


def read_tags(sensor: rawpy.RawPy, data: bytes) -> exif.Tags:
    """The file's own tags where it is built like TIFF, as most are, and those of its preview."""
    # Olympus and Panasonic differ from TIFF only in the number after the byte order.
    header = _TIFF_HEADERS.get(data[:2])
    own = exif.parse_tags(header + memoryview(data)[4:]) if header else {}
    tags = dict(own if ExifTags.Base.DateTimeOriginal in own else {**_preview_tags(sensor), **own})
    # Nothing edits a RAW file, so when it was written is when it was taken.
    if ExifTags.Base.DateTime in tags:
        tags.setdefault(ExifTags.Base.DateTimeOriginal, tags[ExifTags.Base.DateTime])
    return tags


def _preview_tags(sensor: rawpy.RawPy) -> exif.Tags:
    try:
        preview = sensor.extract_thumb().data
        if not isinstance(preview, bytes):
            return {}
        with formats.opened("preview", io.BytesIO(preview)) as image:
            return exif.read_tags(image)
    except (rawpy.LibRawError, formats.UnusablePhotoError):
        return {}
