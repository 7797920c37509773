"""Finding the photo from which to shoot towards one that is left out, or towards another model."""

import math
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from typing import NamedTuple

from slackwater.kinds.builtin.photo import Photo
from slackwater.vision.retrieval.capture_order import in_capture_order

# After a longer pause, the photographer may have moved on to another subject.
MAX_PAUSE_S = 600
# A drone's successive photos are closer than this, and GPS errs by far less.
MAX_DISTANCE_CM = 100 * 100


class Link(NamedTuple):
    """Two photos by their indices, and their number of verified matches."""

    first: int
    second: int
    matches: int


class ClosestPhotos:
    """Relates photos, given by their indices, through their matches and how they were taken."""

    def __init__(self, photos: Mapping[int, Photo], links: Iterable[tuple[int, int, int]]) -> None:
        self._photos = photos
        self._links: dict[int, list[Link]] = defaultdict(list)
        for one, other, matches in links:
            self._links[one].append(Link(one, other, matches))
            self._links[other].append(Link(other, one, matches))
        ordered = in_capture_order(photos.values())
        self._position = {photo.digest: at for at, photo in enumerate(ordered)}
        self._location_cm = {photo.digest: photo.position_cm for photo in ordered}

    def between(self, these: Collection[int], those: Collection[int]) -> Link | None:
        """The pair with most matches, or else two photos that were taken beside each other.

        Returns None if nothing relates one of `these` to another photo among `those`.
        """
        links = [link for one in these for link in self._links[one] if link.second in those]
        if links:
            return max(links, key=lambda link: link.matches)
        for distance in (self._distance_in_series, self._distance_by_gps):
            near = (
                (apart, one, other)
                for one in these
                for other in those
                if one != other and (apart := distance(self._photos[one], self._photos[other]))
            )
            if nearest := min(near, default=None):
                return Link(*nearest[1:], matches=0)
        return None

    def _distance_in_series(self, one: Photo, other: Photo) -> tuple[float, ...] | None:
        """The steps and seconds between two photos of one series, or None for any others."""
        if (one.scan_set, one.camera_model) != (other.scan_set, other.camera_model):
            return None
        pause_s = 0.0
        if one.captured_at_s is not None and other.captured_at_s is not None:
            pause_s = abs(one.captured_at_s - other.captured_at_s)
        steps = abs(self._position[one.digest] - self._position[other.digest])
        return (steps, pause_s) if pause_s <= MAX_PAUSE_S else None

    def _distance_by_gps(self, one: Photo, other: Photo) -> tuple[float, ...] | None:
        here, there = self._location_cm[one.digest], self._location_cm[other.digest]
        if here and there and (distance_cm := math.dist(here, there)) <= MAX_DISTANCE_CM:
            return (distance_cm,)
        return None
