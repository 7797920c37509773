"""Which way up a photo's sensor lay. Photos can share a camera's calibration only in that frame."""

from slackwater.kinds.photos.results import Photo

TURNS_TO_UPRIGHT = {1: 0, 8: 1, 3: 2, 6: 3}
"""Anticlockwise quarter turns, for each EXIF orientation that does not mirror."""


def stored_as_sensed(photo: Photo) -> bool:
    """Whether the stored pixels, and not the upright ones, are the best guess at the sensor's.

    A camera stores what its sensor saw, which is wider than tall, and notes how it was held. A
    program may have turned the pixels since.
    """
    if photo.orientation == 3:
        return bool(photo.camera)
    return photo.orientation in (6, 8) and photo.width >= photo.height
