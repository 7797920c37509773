"""What a photo's EXIF says of its camera. Real files leave out, zero or outdate any field."""

import math
import struct
from collections.abc import Mapping
from numbers import Real

from PIL import ExifTags, Image
from PIL.ExifTags import Base as Tag

Tags = Mapping[int, object]

FULL_FRAME_DIAGONAL_MM = math.hypot(36, 24)
# In longest sides of the image: from a fisheye to a 3,000 mm superzoom. Beyond, EXIF is wrong.
MIN_FOCAL, MAX_FOCAL = 0.15, 100.0
# Resizing rounds each side, which changes the shape a little. More than this is a crop.
MAX_ASPECT_CHANGE = 0.01

_INCH = 2
_MM_PER_UNIT: Mapping[object, float] = {_INCH: 25.4, 3: 10.0, 4: 1.0, 5: 0.001}


def read_tags(image: Image.Image) -> Tags:
    """The main and the camera's tags together; none where they are damaged."""
    try:
        # PNG's own method would decode all pixels, to look for tags behind them.
        exif = Image.Image.getexif(image)
        return {**exif, **exif.get_ifd(ExifTags.IFD.Exif)}
    except (SyntaxError, ValueError, TypeError, struct.error):
        return {}


def focal_px(tags: Tags, width: int, height: int) -> float | None:
    """The focal length in pixels of an image stored at this size, if the tags give a sane one."""
    for focal in (_from_equivalent(tags, width, height), _from_focal_plane(tags, width, height)):
        if MIN_FOCAL <= focal / max(width, height) <= MAX_FOCAL:
            return focal
    return None


def camera_identity(tags: Tags) -> str:
    """Equal for one body, lens and zoom, however the camera was held. Empty if nothing is known."""
    names = [_text(tags, tag) for tag in (Tag.Make, Tag.Model, Tag.BodySerialNumber, Tag.LensModel)]
    lengths = [_number(tags, tag) for tag in (Tag.FocalLength, Tag.FocalLengthIn35mmFilm)]
    zoom = _number(tags, Tag.DigitalZoomRatio)
    fields = [
        *names,
        *(f"{length:.4g} mm" if length else "" for length in lengths),
        f"{zoom:.3g}x" if zoom > 1 else "",
    ]
    return "|".join(fields) if any(fields) else ""


def _from_equivalent(tags: Tags, width: int, height: int) -> float:
    equivalent_mm = _number(tags, Tag.FocalLengthIn35mmFilm)
    return equivalent_mm / FULL_FRAME_DIAGONAL_MM * math.hypot(width, height)


def _from_focal_plane(tags: Tags, width: int, height: int) -> float:
    mm_per_unit = _MM_PER_UNIT.get(_number(tags, Tag.FocalPlaneResolutionUnit) or _INCH, math.inf)
    focal = _number(tags, Tag.FocalLength) * _number(tags, Tag.FocalPlaneXResolution) / mm_per_unit
    # The resolution counts the pixels that the camera wrote. The file may since have been resized
    # or turned, so compare long side with long side.
    stated = sorted(_number(tags, tag) for tag in (Tag.ExifImageWidth, Tag.ExifImageHeight))
    if not all(stated):
        return focal
    short_scale, long_scale = min(width, height) / stated[0], max(width, height) / stated[1]
    cropped = abs(short_scale / long_scale - 1) > MAX_ASPECT_CHANGE
    return 0.0 if cropped else focal * long_scale


def _number(tags: Tags, tag: int) -> float:
    """A positive number, or zero, which is also how EXIF says "unknown"."""
    value = tags.get(tag)
    try:
        number = float(value) if isinstance(value, Real) else 0.0
    except ZeroDivisionError:
        return 0.0
    return number if 0 < number < math.inf else 0.0


def _text(tags: Tags, tag: int) -> str:
    value = tags.get(tag)
    return value.partition("\0")[0].strip() if isinstance(value, str) else ""
