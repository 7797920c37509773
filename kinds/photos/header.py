"""Describing a photo from its header, without decoding a pixel."""

import hashlib

from PIL import ExifTags

from slackwater.kinds.photos import exif, formats
from slackwater.kinds.photos.results import Photo


def read_photo(path: str, name: str) -> Photo:
    """Raises `UnusablePhotoError` where the file is no photo."""
    with formats.reading(path) as file:
        digest = hashlib.file_digest(file, "sha256").hexdigest()
        with formats.opened(path, file) as image:
            tags = exif.read_tags(image)
            width, height = formats.stored_size(image)
            stated = formats.valid_orientation(tags.get(ExifTags.Base.Orientation))
            # HEIF's loader resets the tag that it has applied.
            orientation = max(stated, formats.applied_orientation(image))
    return Photo(
        name=name,
        digest=digest,
        width=width,
        height=height,
        orientation=orientation,
        camera=exif.camera_identity(tags),
        focal_px=exif.focal_px(tags, width, height),
    )
