"""The EXIF tags that describe a rendered photo's camera."""

from datetime import datetime

from PIL import ExifTags, Image

from slackwater.sim.scene.camera import SceneCamera

_SENSOR_MM = 36  # the longer side of a full-frame sensor


def exif_of(camera: SceneCamera, captured_at: datetime | None = None) -> Image.Exif:
    pixels_per_mm = max(camera.width, camera.height) / _SENSOR_MM
    exif = Image.Exif()
    exif[ExifTags.Base.Make] = "Slackwater"
    exif[ExifTags.Base.Model] = "Rendered"
    tags: dict[int, object] = {
        ExifTags.Base.FocalLength: round(camera.focal_px / pixels_per_mm, 1),
        ExifTags.Base.FocalPlaneXResolution: pixels_per_mm * 25.4,  # per inch
        ExifTags.Base.ExifImageWidth: camera.width,
        ExifTags.Base.ExifImageHeight: camera.height,
    }
    if captured_at:
        tags[ExifTags.Base.DateTimeOriginal] = f"{captured_at:%Y:%m:%d %H:%M:%S}"
    exif[ExifTags.IFD.Exif] = tags
    return exif
