"""Developing a RAW, HEIC or mirrored file into an upright image, and a panorama into views."""

import io
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from PIL import Image
from PIL.ExifTags import Base as Tag

from slackwater.vision.images import exif, image_files
from slackwater.vision.images.decode import TO_UPRIGHT, decode_bytes
from slackwater.vision.images.file_types import FileFormat
from slackwater.vision.images.panorama import Panorama, View
from slackwater.vision.images.panorama_views import cut_views

# The tags from which other tools would work out a focal length, which is not that of a view.
_LENS_TAGS = (Tag.FocalLength, Tag.FocalLengthIn35mmFilm, Tag.ExifImageWidth, Tag.ExifImageHeight)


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


def views_of(picture: TaggedImage, panorama: Panorama) -> Iterator[tuple[View, TaggedImage]]:
    tags = {tag: value for tag, value in picture.tags.items() if tag not in _LENS_TAGS}
    for view, pixels in cut_views(np.asarray(picture.image), panorama):
        image = Image.fromarray(pixels)
        image.info = picture.image.info
        yield view, TaggedImage(image, tags)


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
