"""Describing a photo from its header and its tiny image, without developing it."""

import io
from pathlib import PurePath
from typing import BinaryIO, NamedTuple

from PIL import ExifTags

from slackwater.kinds.builtin.photos.file_names import RAW_SUFFIXES, VIDEO_SUFFIXES
from slackwater.kinds.builtin.photos.results import Form, Photo, needs_developing
from slackwater.vision.images import exif, formats


class _Header(NamedTuple):
    form: Form
    size: tuple[int, int]
    orientation: int
    tags: exif.Tags
    tiny_image: bytes
    truncated: bool = False
    recorded_at_s: float | None = None


def read_photo(path: str, name: str, *, with_tiny_image: bool = False) -> Photo:
    """Raises `UnusablePhotoError` where the file is no photo.

    A photo that needs developing always gets its tiny image: its working copy will look different.
    """
    with formats.reading(path) as file:
        digest = formats.digest_of(file)
        if not file.tell():
            raise formats.UnusablePhotoError(path, "file is empty (copy it again)")
        file.seek(0)
        header = _read_header(path, file, with_tiny_image)
    (width, height), tags = header.size, header.tags
    return Photo(
        name=name,
        digest=digest,
        width=width,
        height=height,
        orientation=header.orientation,
        form=header.form,
        camera=exif.camera_identity(tags),
        camera_model=exif.text(tags, ExifTags.Base.Model),
        focal_px=exif.focal_px(tags, width, height),
        captured_at_s=header.recorded_at_s or exif.captured_at_s(tags),
        unique_id=exif.text(tags, ExifTags.Base.ImageUniqueID).strip("0"),
        gps=exif.gps(tags),
        tiny_image=header.tiny_image,
        truncated=header.truncated,
    )


def _read_header(path: str, file: BinaryIO, with_tiny_image: bool) -> _Header:
    # Most RAW files look like TIFF, and videos like HEIF, so here the suffix has to decide.
    suffix = PurePath(path).suffix.lower()
    if suffix in RAW_SUFFIXES:
        return _read_raw(path, file)
    if suffix in VIDEO_SUFFIXES:
        return _read_video(path, file)
    with formats.opened(path, file) as image:
        truncated = formats.ends_early(image, file)
        tags = exif.read_tags(image)
        stated = formats.valid_orientation(tags.get(ExifTags.Base.Orientation))
        # HEIF's loader resets the tag that it has applied.
        orientation = max(stated, formats.applied_orientation(image))
        form: Form = "heif" if image.format == "HEIF" else "plain"
        size = formats.stored_size(image)
    tiny = b""
    if with_tiny_image or needs_developing(form, orientation):
        from slackwater.vision.images import tiny_image

        tiny = tiny_image.of_file(path, file, at_any_cost=with_tiny_image)
    return _Header(form, size, orientation, tags, tiny, truncated)


def _read_raw(path: str, file: BinaryIO) -> _Header:
    from slackwater.vision.images import raw, tiny_image

    data = file.read()
    with raw.opened(path, data) as sensor:
        size = sensor.sizes.width, sensor.sizes.height
        orientation, tags = raw.orientation(sensor), raw.read_tags(sensor, data)
        tiny = tiny_image.of_file(path, io.BytesIO(raw.preview(sensor)))
    return _Header("raw", size, orientation, tags, tiny)


def _read_video(path: str, file: BinaryIO) -> _Header:
    from slackwater.vision.images import tiny_image, video

    with video.opened(path) as clip:
        tiny = tiny_image.of_first_frame(clip)
    truncated, recorded_at_s = video.ends_early(file), video.recorded_at_s(file)
    return _Header("video", clip.size, 1, {}, tiny, truncated, recorded_at_s)
