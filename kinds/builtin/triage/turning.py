"""Which way up a photo's sensor lay. Photos can share a camera's calibration only in that frame.

A camera stores what its sensor saw, which is wider than tall, and notes how it was held. A program
may have turned the pixels since, and then the upright view is the best guess at the sensor's.
"""

from collections.abc import Iterable

from slackwater.kinds.builtin.campaign.results import Entry
from slackwater.kinds.builtin.photos.results import Photo

TURNS_TO_UPRIGHT = {1: 0, 8: 1, 3: 2, 6: 3}
"""Anticlockwise quarter turns, for each EXIF orientation that does not mirror."""


class Sensors:
    def __init__(self, entries: Iterable[Entry]) -> None:
        self._turned_by_a_program = {
            (entry.scan_set, photo.camera)
            for entry in entries
            if (photo := entry.photo) and photo.orientation >= 5 and photo.width < photo.height
        }

    def orientation(self, photo: Photo) -> int:
        """The photo's own if its stored pixels are the sensor's, and 1 if its upright ones are."""
        if photo.orientation == 3:
            # Half a turn does not show in the shape, so the photo's companions have to tell.
            turned = (photo.scan_set, photo.camera) in self._turned_by_a_program
            return 3 if photo.camera and not turned else 1
        sideways = photo.orientation in (6, 8) and photo.width >= photo.height
        return photo.orientation if sideways else 1
