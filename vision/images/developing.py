"""The upright, full-size picture in a RAW, HEIC or mirrored file, with its camera's tags."""

import io
from typing import NamedTuple

from PIL import Image

from slackwater.kinds.builtin.photos.results import Photo
from slackwater.vision.images import exif, formats
from slackwater.vision.images.decode import TO_UPRIGHT, decode_bytes


class Picture(NamedTuple):
    image: Image.Image
    tags: exif.Tags


def picture_of(path: str, photo: Photo) -> Picture:
    """Raises `UnusablePhotoError` where the file cannot be decoded whole."""
    data = formats.read_unchanged(path, photo.digest)
    image, tags = _demosaiced(path, data) if photo.form == "raw" else _decoded(path, data, photo)
    turn = TO_UPRIGHT.get(photo.orientation)
    return Picture(image if turn is None else image.transpose(turn), tags)


def _decoded(path: str, data: bytes, photo: Photo) -> Picture:
    pixels = decode_bytes(path, data, max(photo.width, photo.height), colour=True).pixels
    image = Image.fromarray(pixels)
    with formats.opened(path, io.BytesIO(data)) as original:
        if original.mode.startswith("RGB"):
            image.info["icc_profile"] = original.info.get("icc_profile")
        return Picture(image, exif.read_tags(original))


def _demosaiced(path: str, data: bytes) -> Picture:
    from slackwater.vision.images import raw

    with raw.opened(path, data) as sensor:
        return Picture(Image.fromarray(raw.demosaic(path, sensor)), raw.read_tags(sensor, data))
