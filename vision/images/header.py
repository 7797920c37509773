"""Reading what a photo's or video's file says about itself, without developing it."""

import io
from contextlib import suppress
from typing import BinaryIO, NamedTuple

from PIL import ExifTags

from slackwater.vision.images import exif, image_files
from slackwater.vision.images.file_types import FileFormat, format_by_suffix, needs_developing
from slackwater.vision.images.panorama import Panorama
from slackwater.vision.images.panorama_tags import from_tags, has_shape_of_a_sphere

# A video may fade in from black, and a blank wall hides the seam, so several frames are examined.
PANORAMA_SAMPLES = 5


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
    panorama: Panorama | None = None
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
    panorama = _find_panorama(path, file, tags, size) if orientation == 1 else None
    tiny = b""
    if with_tiny_image or panorama or needs_developing(file_format, orientation):
        from slackwater.vision.images import tiny_image

        tiny = tiny_image.of_file(path, file, at_any_cost=with_tiny_image)
    return Header(
        file_format,
        size,
        orientation,
        tags,
        tiny,
        truncated,
        has_alpha=has_alpha,
        panorama=panorama,
    )


def _find_panorama(
    path: str, file: BinaryIO, tags: exif.Tags, size: tuple[int, int]
) -> Panorama | None:
    """Asks the tags, and then the pixels, since editors and messengers strip tags."""
    if (stated := from_tags(tags, *size)) or not has_shape_of_a_sphere(*size):
        return stated
    from slackwater.vision.images.decode import decode_bytes
    from slackwater.vision.images.panorama_detection import EXAMINED_COLUMNS, shows_a_sphere

    file.seek(0)
    with suppress(image_files.UnusablePhotoError):  # triage reports that
        if shows_a_sphere(decode_bytes(path, file.read(), EXAMINED_COLUMNS).pixels):
            return Panorama()
    return None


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
    from slackwater.vision.images.panorama_detection import shows_a_sphere

    with video.opened(path) as clip:
        _, first = next(clip.frames())
        grey, panorama = first.grey(), first.stated_panorama()
        height, width = grey.shape
        if panorama is None and has_shape_of_a_sphere(width, height):
            is_sphere = any(shows_a_sphere(each.grey()) for each in clip.samples(PANORAMA_SAMPLES))
            panorama = Panorama() if is_sphere else None
    tiny = tiny_image.of_pixels(grey)
    truncated, recorded_at_s = video.ends_early(file), video.recorded_at_s(file)
    return Header(
        "video", (width, height), 1, {}, tiny, truncated, recorded_at_s, panorama=panorama
    )
