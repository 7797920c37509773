"""Working out which way up a photo's pixels lay on the sensor.

Photos can share a camera's calibration only in the sensor's orientation. A camera stores what its
sensor saw, which is wider than tall, and notes in EXIF how it was held. A program may have turned
the pixels since, and then the upright view is the best guess at what the sensor saw.
"""

from collections.abc import Iterable
from typing import NamedTuple

TURNS_TO_UPRIGHT = {1: 0, 8: 1, 3: 2, 6: 3}
"""Anticlockwise quarter turns, for each EXIF orientation that does not mirror."""


class StoredShape(NamedTuple):
    """How one photo's pixels are stored, and where the photo comes from."""

    scan_set: str
    camera: str
    """Empty if the camera is unknown."""
    width: int
    height: int
    orientation: int


class SensorOrientations:
    """Finds each photo's sensor orientation, helped by the other photos from its camera."""

    def __init__(self, photos: Iterable[StoredShape]) -> None:
        # EXIF orientations from 5 up swap width and height. A camera writes those only with
        # landscape pixels, so with portrait pixels a program must have turned them.
        self._turned_by_a_program = {
            (photo.scan_set, photo.camera)
            for photo in photos
            if photo.orientation >= 5 and photo.width < photo.height
        }

    def of(self, photo: StoredShape) -> int:
        """The EXIF orientation that shows the sensor's view upright.

        That is the photo's own if its stored pixels are the sensor's, and otherwise 1.
        """
        if photo.orientation == 3:
            # Orientation 3 is half a turn, which the shape cannot confirm. Trust it only if the
            # camera is known, and no program has turned its other photos.
            turned = (photo.scan_set, photo.camera) in self._turned_by_a_program
            return 3 if photo.camera and not turned else 1
        sideways = photo.orientation in (6, 8) and photo.width >= photo.height
        return photo.orientation if sideways else 1
