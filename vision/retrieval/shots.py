"""Where and when photos were taken, as far as that bears on their pairs."""

import math
import re
from collections.abc import Iterable
from typing import Literal

import msgspec

from slackwater.kinds.builtin.photos.results import Photo
from slackwater.vision.geo.fix import GpsFix

EARTH_RADIUS_CM = 637_100_000  # a sphere is near enough to tell which photos are closest

ScanSetFilter = Literal["any", "same", "others"]


class Shot(msgspec.Struct, frozen=True, array_like=True):
    digest: str
    scan_set: str
    place_cm: tuple[int, int, int] | None
    """From the Earth's centre, at sea level: receivers know their height least well."""


def in_capture_order(photos: Iterable[Photo]) -> list[Shot]:
    return [
        Shot(photo.digest, photo.scan_set, _place_cm(photo.gps) if photo.gps else None)
        for photo in sorted(photos, key=_capture_order)
    ]


def may_pair(scanset_filter: ScanSetFilter, one: str, other: str) -> bool:
    """Whether photos of these two scan sets may form a pair."""
    return scanset_filter == "any" or (one == other) == (scanset_filter == "same")


def _capture_order(photo: Photo) -> tuple[object, ...]:
    """Each camera has its own clock. Digits are read as numbers: frame9 comes before frame10."""
    parts = re.split(r"([0-9]+)", photo.name)
    name = [int(part) if index % 2 else part for index, part in enumerate(parts)]
    time = math.inf if photo.captured_at_s is None else photo.captured_at_s
    return photo.scan_set, photo.camera_model, time, name, photo.name, photo.digest


def _place_cm(gps: GpsFix) -> tuple[int, int, int]:
    latitude, longitude = math.radians(gps.latitude_deg), math.radians(gps.longitude_deg)
    from_axis = EARTH_RADIUS_CM * math.cos(latitude)
    return (
        round(from_axis * math.cos(longitude)),
        round(from_axis * math.sin(longitude)),
        round(EARTH_RADIUS_CM * math.sin(latitude)),
    )
