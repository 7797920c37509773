"""Describing a file as a `Photo`, from its digest and its header."""

from PIL import ExifTags

from slackwater.kinds.builtin.photo import Photo
from slackwater.vision.images import exif, image_files
from slackwater.vision.images.header import read_header


def read_photo(path: str, name: str, *, with_tiny_image: bool = False) -> Photo:
    """Reads a photo or video, or raises `UnusablePhotoError`.

    `with_tiny_image` also asks for a small grey thumbnail, which may require decoding the image.
    """
    with image_files.reading(path) as file:
        digest = image_files.digest_of(file)
        if not file.tell():
            raise image_files.UnusablePhotoError(path, "file is empty (copy it again)")
        header = read_header(path, file, with_tiny_image=with_tiny_image)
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
        pitch_deg=exif.pitch_deg(tags),
        panorama=header.panorama,
        tiny_image=header.tiny_image,
        truncated=header.truncated,
        has_alpha=header.has_alpha,
    )
