"""Reading which part of the sphere a panorama shows from Google's Photo Sphere tags (GPano)."""

from PIL.ExifTags import Base as Tag

from slackwater.vision.images import exif, xmp
from slackwater.vision.images.panorama import Panorama

GPANO = "http://ns.google.com/photos/1.0/panorama/"
# An edge that stops this short of a pole or of closing the circle is taken to reach it.
ROUNDING_DEG = 0.1
# Tags that leave a smaller field of view are wrong.
MIN_EXTENT_DEG = 1.0


def from_tags(tags: exif.Tags, width: int, height: int) -> Panorama | None:
    """The panorama that the tags describe, unless the image was cropped after they were written."""
    stated = xmp.properties(tags.get(Tag.XMLPacket), GPANO)
    if stated.get("ProjectionType", "").lower() != "equirectangular":
        return None
    try:
        columns = float(stated.get("CroppedAreaImageWidthPixels", width))
        rows = float(stated.get("CroppedAreaImageHeightPixels", height))
        if "FullPanoWidthPixels" not in stated:
            return Panorama() if has_shape_of_a_sphere(width, height) else None
        full_columns = float(stated["FullPanoWidthPixels"])
        full_rows = float(stated.get("FullPanoHeightPixels", full_columns / 2))
        top = float(stated.get("CroppedAreaTopPixels", (full_rows - rows) / 2))
        if abs(columns / rows * height / width - 1) > exif.MAX_ASPECT_CHANGE:
            return None
        return cropped(columns / full_columns, top / full_rows, (top + rows) / full_rows)
    except (ValueError, ZeroDivisionError):
        return None


def cropped(width: float, top: float, bottom: float) -> Panorama | None:
    """The panorama of a crop, or None if that is impossible.

    `width` is a share of the whole sphere's image. `top` and `bottom` are too, from the zenith.
    """

    def snapped(angle_deg: float, limit_deg: float) -> float:
        return limit_deg if abs(angle_deg - limit_deg) <= ROUNDING_DEG else angle_deg

    width_deg = snapped(360 * width, 360.0)
    top_deg, bottom_deg = snapped(90 - 180 * top, 90.0), snapped(90 - 180 * bottom, -90.0)
    if MIN_EXTENT_DEG <= width_deg <= 360 and -90 <= bottom_deg <= top_deg - MIN_EXTENT_DEG <= 90:
        return Panorama(width_deg, top_deg, bottom_deg)
    return None


def has_shape_of_a_sphere(width: int, height: int) -> bool:
    return abs(width - 2 * height) <= 2  # resizing rounds each side
