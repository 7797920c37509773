"""Describing a photo from its header, without developing a pixel."""

from pathlib import PurePath
from typing import BinaryIO, NamedTuple

from PIL import ExifTags

from slackwater.kinds.photos import exif, formats
from slackwater.kinds.photos.file_names import RAW_SUFFIXES, VIDEO_SUFFIXES
from slackwater.kinds.photos.results import Form, Photo


class _Header(NamedTuple):
    form: Form
    size: tuple[int, int]
    orientation: int
    tags: exif.Tags
    recorded_at_s: float | None = None


def read_photo(path: str, name: str) -> Photo:
    """Raises `UnusablePhotoError` where the file is no photo."""
    with formats.reading(path) as file:
        digest = formats.digest_of(file)
        if not file.tell():
            raise formats.UnusablePhotoError(path, "file is empty (copy it again)")
        file.seek(0)
        form, (width, height), orientation, tags, recorded_at_s = _read_header(path, file)
    return Photo(
        name=name,
        digest=digest,
        width=width,
        height=height,
        orientation=orientation,
        form=form,
        camera=exif.camera_identity(tags),
        camera_model=exif.text(tags, ExifTags.Base.Model),
        focal_px=exif.focal_px(tags, width, height),
        captured_at_s=recorded_at_s or exif.captured_at_s(tags),
        unique_id=exif.text(tags, ExifTags.Base.ImageUniqueID).strip("0"),
        gps=exif.gps(tags),
    )


def _read_header(path: str, file: BinaryIO) -> _Header:
    # Most RAW files look like TIFF, and videos like HEIF, so here the suffix has to decide.
    suffix = PurePath(path).suffix.lower()
    if suffix in RAW_SUFFIXES:
        from slackwater.kinds.photos import raw

        data = file.read()
        with raw.opened(path, data) as sensor:
            size = sensor.sizes.width, sensor.sizes.height
            return _Header("raw", size, raw.orientation(sensor), raw.read_tags(sensor, data))
    if suffix in VIDEO_SUFFIXES:
        from slackwater.kinds.photos import video

        with video.opened(path) as clip:
            return _Header("video", clip.size, 1, {}, video.recorded_at_s(file))
    with formats.opened(path, file) as image:
        tags = exif.read_tags(image)
        stated = formats.valid_orientation(tags.get(ExifTags.Base.Orientation))
        # HEIF's loader resets the tag that it has applied.
        orientation = max(stated, formats.applied_orientation(image))
        form: Form = "heif" if image.format == "HEIF" else "plain"
        return _Header(form, formats.stored_size(image), orientation, tags)
