"""Developing a RAW, HEIC or mirrored file into an upright, full-size image."""

import io
from typing import NamedTuple

from PIL import Image

from slackwater.vision.images import exif, image_files
from slackwater.vision.images.decode import TO_UPRIGHT, decode_bytes
from slackwater.vision.images.file_types import FileFormat


class TaggedImage(NamedTuple):
    image: Image.Image
    tags: exif.Tags


def develop(path: str, data: bytes, file_format: FileFormat, orientation: int) -> TaggedImage:
    """The upright image in a still photo's bytes, with the camera's tags.

    Raises `UnusablePhotoError`, which names `path`, if the bytes cannot be decoded completely.
    """
    image, tags = _demosaiced(path, data) if file_format == "raw" else _decoded(path, data)
    turn = TO_UPRIGHT.get(orientation)
    return TaggedImage(image if turn is None else image.transpose(turn), tags)


def _decoded(path: str, data: bytes) -> TaggedImage:
    with image_files.opened(path, io.BytesIO(data)) as original:
        longest_side, tags = max(original.size), exif.read_tags(original)
        profile = original.info.get("icc_profile") if original.mode.startswith("RGB") else None
    image = Image.fromarray(decode_bytes(path, data, longest_side, colour=True).pixels)
    image.info["icc_profile"] = profile
    return TaggedImage(image, tags)


def _demosaiced(path: str, data: bytes) -> TaggedImage:
    from slackwater.vision.images import raw

    with raw.opened(path, data) as sensor:
        return TaggedImage(Image.fromarray(raw.demosaic(path, sensor)), raw.read_tags(sensor, data))
