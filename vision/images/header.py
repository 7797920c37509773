"""Reading what a photo's or video's file says about itself, without developing it."""

import io
from typing import BinaryIO, NamedTuple

from PIL import ExifTags

from slackwater.vision.images import exif, image_files
from slackwater.vision.images.file_types import FileFormat, format_by_suffix, needs_developing


class Header(NamedTuple):
    form: FileFormat
    """The file's format."""
    size: tuple[int, int]
    """The width and height of the stored pixels."""
    orientation: int
    """The EXIF orientation, from 1 to 8."""
    tags: exif.Tags
    tiny_image: bytes
    """A 32 x 32 grey thumbnail. Empty unless it was asked for, or the photo needs developing."""
    truncated: bool = False
    """Whether the file ends early. Without decoding, only JPEG, PNG, MP4 and MOV show that."""
    recorded_at_s: float | None = None
    """A video's creation time, in seconds since 1970."""
    has_alpha: bool = False
    """Whether the file can hold transparent pixels."""


def read_header(path: str, file: BinaryIO, *, with_tiny_image: bool = False) -> Header:
    """Reads the open file at `path`. Raises `UnusablePhotoError` if it is no photo or video.

    A tiny image is a grey thumbnail, by which a later edit of the file is recognised. Usually one
    can be made from the working copy when it is needed. Developing changes how a picture looks, so
    a photo that needs it gets its tiny image now, even without `with_tiny_image`, if that is cheap.
    """
    match format_by_suffix(path):
        case "raw":
            return _read_raw(path, file)
        case "video":
            return _read_video(path, file)
        case None:
            return _read_image(path, file, with_tiny_image)


def _read_image(path: str, file: BinaryIO, with_tiny_image: bool) -> Header:
    with image_files.opened(path, file) as image:
        truncated = image_files.ends_early(image, file)
        tags = exif.read_tags(image)
        stated = image_files.valid_orientation(tags.get(ExifTags.Base.Orientation))
        # The HEIF loader resets the orientation tag once it has applied it.
        orientation = max(stated, image_files.applied_orientation(image))
        file_format: FileFormat = "heif" if image.format == "HEIF" else "plain"
        size, has_alpha = image_files.stored_size(image), image.has_transparency_data
    tiny = b""
    if with_tiny_image or needs_developing(file_format, orientation):
        from slackwater.vision.images import tiny_image

        tiny = tiny_image.of_file(path, file, at_any_cost=with_tiny_image)
    return Header(file_format, size, orientation, tags, tiny, truncated, has_alpha=has_alpha)


def _read_raw(path: str, file: BinaryIO) -> Header:
    from slackwater.vision.images import raw, tiny_image

    file.seek(0)
    data = file.read()
    with raw.opened(path, data) as sensor:
        size = sensor.sizes.width, sensor.sizes.height
        orientation, tags = raw.orientation(sensor), raw.read_tags(sensor, data)
        tiny = tiny_image.of_file(path, io.BytesIO(raw.preview(sensor)))
    return Header("raw", size, orientation, tags, tiny)


def _read_video(path: str, file: BinaryIO) -> Header:
    from slackwater.vision.images import tiny_image, video

    with video.opened(path) as clip:
        tiny = tiny_image.of_first_frame(clip)
    truncated, recorded_at_s = video.ends_early(file), video.recorded_at_s(file)
    return Header("video", clip.size, 1, {}, tiny, truncated, recorded_at_s)
