"""Writing a developed picture as a JPEG that still says which camera took it, when and where."""

import io
import struct
from collections.abc import Iterable

from PIL import ExifTags, Image
from PIL.ExifTags import Base as Tag

from slackwater.vision.images.exif import Tags

QUALITY = 95  # the compression error stays near a sensor's own noise

# The tags that describe the shot. The others describe the old encoding, or are proprietary.
_MAIN_TAGS = (Tag.Make, Tag.Model, Tag.Artist, Tag.Copyright, Tag.GPSInfo)
_CAMERA_TAGS = (
    *(Tag.DateTimeOriginal, Tag.SubsecTimeOriginal, Tag.OffsetTimeOriginal, Tag.ImageUniqueID),
    *(Tag.BodySerialNumber, Tag.LensMake, Tag.LensModel),
    *(Tag.ExposureTime, Tag.FNumber, Tag.ISOSpeedRatings),
    *(Tag.FocalLength, Tag.FocalLengthIn35mmFilm, Tag.DigitalZoomRatio),
    *(Tag.FocalPlaneXResolution, Tag.FocalPlaneYResolution, Tag.FocalPlaneResolutionUnit),
    *(Tag.ExifImageWidth, Tag.ExifImageHeight),
)
_MAX_TAG_BYTES = 2048  # so that all of them fit the 64 KiB of a JPEG segment
_UNWRITABLE = (ValueError, TypeError, AttributeError, ArithmeticError, struct.error)


def encode_jpeg(image: Image.Image, tags: Tags) -> bytes:
    """A JPEG of the image, with its colour profile and the tags that describe the shot."""
    exif = Image.Exif()
    exif.update(_writable(tags, _MAIN_TAGS))
    if camera := _writable(tags, _CAMERA_TAGS):
        exif[ExifTags.IFD.Exif] = camera
    file = io.BytesIO()
    profile = image.info.get("icc_profile")
    image.save(file, "JPEG", quality=QUALITY, exif=exif.tobytes(), icc_profile=profile)
    return file.getvalue()


def _writable(tags: Tags, wanted: Iterable[int]) -> dict[int, object]:
    """The wanted tags, without damaged values, which Pillow can read but cannot write."""
    kept = {}
    for tag in filter(tags.get, wanted):
        alone = Image.Exif()
        alone[tag] = tags[tag]
        try:
            if len(alone.tobytes()) <= _MAX_TAG_BYTES:
                kept[tag] = tags[tag]
        except _UNWRITABLE:
            continue
    return kept
