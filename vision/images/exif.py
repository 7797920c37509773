"""Reading camera, time and place from a photo's tags, any of which may be absent, zero or wrong."""

import math
import re
import struct
from collections.abc import Mapping
from datetime import UTC, datetime
from numbers import Real

from msgspec import UNSET
from PIL import ExifTags, Image
from PIL.ExifTags import GPS
from PIL.ExifTags import Base as Tag

from slackwater.vision.geo.gps_fix import DEVIATIONS_PER_ACCURACY, GpsFix
from slackwater.vision.images.dji import read_dji

Tags = Mapping[int, object]

FULL_FRAME_DIAGONAL_MM = math.hypot(36, 24)
# The focal length over the image's longest side, from a fisheye to a 3,000 mm superzoom.
# Outside this range, EXIF is wrong.
MIN_FOCAL_RATIO, MAX_FOCAL_RATIO = 0.15, 100.0
# Resizing rounds each side, which changes the shape a little. More than this is a crop.
MAX_ASPECT_CHANGE = 0.01
# No still camera's sensor is wider than 3:2, so a wider image is cut from the sensor's full width.
MAX_SENSOR_ASPECT = 1.55
# Sensors below one inch, whose crop factor is 2.7, are 4:3. Most larger ones are 3:2.
MAX_CROP_FACTOR_OF_3_BY_2 = 3.0
# A drone's designed focal length is more precise than EXIF's whole millimetres. If they differ by
# more than this share, it belongs to another zoom or lens.
MAX_DESIGNED_FOCAL_CHANGE = 0.15
# From below the Dead Sea to above any aircraft.
MIN_ALTITUDE_M, MAX_ALTITUDE_M = -1_000, 40_000

_INCH = 2
_NEGATIVE_ALTITUDE_REFS = (1, 3, b"\1", b"\3")  # Exif 3.0: below the ellipsoid, below sea level
_MM_PER_UNIT: Mapping[object, float] = {_INCH: 25.4, 3: 10.0, 4: 1.0, 5: 0.001}
_PARSE_ERRORS = (SyntaxError, ValueError, TypeError, struct.error)
_TIME = re.compile(r"(\d{4})\D(\d\d)\D(\d\d)\D(\d\d)\D(\d\d)\D(\d\d)")


def read_tags(image: Image.Image) -> Tags:
    """The main and Exif directories in one mapping, unless they are damaged.

    The GPS directory is under `GPSInfo`, and the XMP packet under `XMLPacket`, as in a TIFF.
    """
    xmp = {Tag.XMLPacket.value: packet} if (packet := image.info.get("xmp")) else {}
    try:
        # The PNG plugin's own method would decode all pixels, to look for tags after them.
        return {**_flattened(Image.Image.getexif(image)), **xmp}
    except _PARSE_ERRORS:
        return xmp


def parse_tags(tiff: bytes) -> Tags:
    """Like `read_tags`, for a file that is built like TIFF but whose image Pillow cannot open."""
    exif = Image.Exif()
    try:
        exif.load(tiff)
        return _flattened(exif)
    except _PARSE_ERRORS:
        return {}


def focal_px(tags: Tags, width: int, height: int) -> float | None:
    """The focal length in pixels of an image stored at this size, if the tags give a sane one."""
    equivalent = _focal_from_35mm_equivalent(tags, width, height)
    dji = read_dji(tags.get(Tag.XMLPacket))
    designed = dji.focal_px * _resize_factor(dji.size, width, height)
    if equivalent and abs(designed / equivalent - 1) > MAX_DESIGNED_FOCAL_CHANGE:
        designed = 0.0
    for focal in (designed, equivalent, _focal_from_focal_plane(tags, width, height)):
        if MIN_FOCAL_RATIO <= focal / max(width, height) <= MAX_FOCAL_RATIO:
            return focal
    return None


def camera_identity(tags: Tags) -> str:
    """Text that is equal for photos from one body, lens and zoom. Empty if nothing is known."""
    names = [text(tags, tag) for tag in (Tag.Make, Tag.Model, Tag.BodySerialNumber, Tag.LensModel)]
    lengths = [_number(tags, tag) for tag in (Tag.FocalLength, Tag.FocalLengthIn35mmFilm)]
    zoom = _number(tags, Tag.DigitalZoomRatio)
    fields = [
        *names,
        *(f"{length:.4g} mm" if length else "" for length in lengths),
        f"{zoom:.3g}x" if zoom > 1 else "",
    ]
    return "|".join(fields) if any(fields) else ""


def camera_body(camera: str) -> str:
    """The part of a `camera_identity` that is equal for all lenses and zooms of one body."""
    return "|".join(camera.split("|")[:3])


def has_serial_number(camera: str) -> bool:
    """Whether a `camera_identity` has a real serial number, rather than only zeros or a word."""
    fields = camera.split("|")
    return len(fields) > 2 and re.search("[1-9]", fields[2]) is not None


def captured_at_s(tags: Tags) -> float | None:
    """Seconds since 1970 on the camera's clock, if it was set."""
    if not (found := _TIME.match(text(tags, Tag.DateTimeOriginal))):
        return None
    year, month, day, hour, minute, second = map(int, found.groups())
    try:
        whole = datetime(year, month, day, hour, minute, second, tzinfo=UTC).timestamp()
    except ValueError:
        return None
    fraction = text(tags, Tag.SubsecTimeOriginal)
    return whole + (float(f"0.{fraction}") if fraction.isdecimal() else 0.0)


def gps(tags: Tags) -> GpsFix | None:
    """The GPS position in EXIF, or else in DJI's XMP. None if it is (0, 0) or out of range."""
    fix = found if isinstance(found := tags.get(Tag.GPSInfo), Mapping) else {}
    dji = read_dji(tags.get(Tag.XMLPacket))
    latitude = _degrees(fix.get(GPS.GPSLatitude), text(fix, GPS.GPSLatitudeRef), "N", "S")
    longitude = _degrees(fix.get(GPS.GPSLongitude), text(fix, GPS.GPSLongitudeRef), "E", "W")
    if not _is_place(latitude, longitude):
        latitude, longitude = dji.latitude_deg, dji.longitude_deg
    if not _is_place(latitude, longitude):
        return None
    sign = -1 if fix.get(GPS.GPSAltitudeRef) in _NEGATIVE_ALTITUDE_REFS else 1
    accuracy = _positive(DEVIATIONS_PER_ACCURACY * dji.horizontal_deviation_m)
    return GpsFix(
        latitude,
        longitude,
        _altitude(sign * _number(fix, GPS.GPSAltitude)) or _altitude(dji.altitude_m),
        accuracy or _number(fix, GPS.GPSHPositioningError) or None,
        vertical_accuracy_m=_positive(DEVIATIONS_PER_ACCURACY * dji.vertical_deviation_m) or UNSET,
        relative_altitude_m=_altitude(dji.relative_altitude_m) or UNSET,
        is_void=text(fix, GPS.GPSStatus) == "V" or UNSET,
    )


def pitch_deg(tags: Tags) -> float | None:
    """The angle of the view above the horizon, if a gimbal states it."""
    pitch = read_dji(tags.get(Tag.XMLPacket)).gimbal_pitch_deg
    return pitch if abs(pitch) <= 180 else None


def text(tags: Tags, tag: int) -> str:
    """A text tag without its padding. Empty if the tag is absent or holds no text."""
    value = tags.get(tag)
    return value.partition("\0")[0].strip() if isinstance(value, str) else ""


def _flattened(exif: Image.Exif) -> Tags:
    fix = exif.get_ifd(ExifTags.IFD.GPSInfo)
    return {**exif, **exif.get_ifd(ExifTags.IFD.Exif), Tag.GPSInfo: fix}


def _degrees(parts: object, hemisphere: str, positive: str, negative: str) -> float:
    """Signed degrees from degrees, minutes and seconds. NaN if any part is missing."""
    if not isinstance(parts, tuple) or len(parts) != 3 or hemisphere not in (positive, negative):
        return math.nan
    degrees, minutes, seconds = map(_positive, parts)
    return (degrees + minutes / 60 + seconds / 3600) * (1 if hemisphere == positive else -1)


def _is_place(latitude: float, longitude: float) -> bool:
    return abs(latitude) <= 90 and abs(longitude) <= 180 and not latitude == longitude == 0


def _altitude(metres: float) -> float | None:
    return metres if metres and MIN_ALTITUDE_M <= metres <= MAX_ALTITUDE_M else None


def _focal_from_35mm_equivalent(tags: Tags, width: int, height: int) -> float:
    """The focal length in pixels, or 0. The equivalent refers to the whole sensor's diagonal."""
    equivalent_mm = _number(tags, Tag.FocalLengthIn35mmFilm)
    long_side, short_side = max(width, height), float(min(width, height))
    if long_side > MAX_SENSOR_ASPECT * short_side:
        is_large = equivalent_mm < MAX_CROP_FACTOR_OF_3_BY_2 * _number(tags, Tag.FocalLength)
        short_side = long_side * (2 / 3 if is_large else 3 / 4)
    return equivalent_mm / FULL_FRAME_DIAGONAL_MM * math.hypot(long_side, short_side)


def _focal_from_focal_plane(tags: Tags, width: int, height: int) -> float:
    """The focal length in pixels, or 0 if a tag is missing or the image was cropped."""
    mm_per_unit = _MM_PER_UNIT.get(_number(tags, Tag.FocalPlaneResolutionUnit) or _INCH, math.inf)
    focal = _number(tags, Tag.FocalLength) * _number(tags, Tag.FocalPlaneXResolution) / mm_per_unit
    # The resolution counts the pixels that the camera wrote.
    written = _number(tags, Tag.ExifImageWidth), _number(tags, Tag.ExifImageHeight)
    return focal * _resize_factor(written, width, height) if all(written) else focal


def _resize_factor(written: tuple[float, float], width: int, height: int) -> float:
    """The scale of an image from the size that the camera wrote. 0 if cropped or unknown."""
    if not all(side > 0 for side in written):
        return 0.0
    # The file may have been turned, so compare long side with long side.
    short_scale, long_scale = min(width, height) / min(written), max(width, height) / max(written)
    return 0.0 if abs(short_scale / long_scale - 1) > MAX_ASPECT_CHANGE else long_scale


def _number(tags: Tags, tag: int) -> float:
    return _positive(tags.get(tag))


def _positive(value: object) -> float:
    """The value if it is a finite positive number, or else 0, which is EXIF's "unknown"."""
    try:
        number = float(value) if isinstance(value, Real) else 0.0
    except ZeroDivisionError:
        return 0.0
    return number if 0 < number < math.inf else 0.0
