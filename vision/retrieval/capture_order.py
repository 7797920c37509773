"""Putting photos in capture order, with what the choice of pairs needs to know of each."""

import math
import re
from collections.abc import Iterable
from typing import Protocol

import msgspec

from slackwater.vision.geo.gps_fix import GpsFix
from slackwater.vision.images.panorama import View

EARTH_RADIUS_CM = 637_100_000  # a sphere is near enough to tell which photos are closest


class CaptureDetails(Protocol):
    """What is known of a photo's capture."""

    @property
    def name(self) -> str: ...
    @property
    def digest(self) -> str: ...
    @property
    def scan_set(self) -> str: ...
    @property
    def camera_model(self) -> str:
        """The camera's product name in EXIF, not a projection model."""

    @property
    def captured_at_s(self) -> float | None: ...
    @property
    def gps(self) -> GpsFix | None: ...
    @property
    def rig(self) -> str: ...
    @property
    def view(self) -> View | None: ...


class PairablePhoto(msgspec.Struct, frozen=True, array_like=True):
    """What the choice of pairs needs to know of a photo."""

    digest: str
    """The hash that identifies the photo."""
    scan_set: str
    position_cm: tuple[int, int, int] | None
    """The GPS position, if any: Earth-centred, and at sea level since altitude is unreliable."""
    rig: str = ""
    """Equal for the views of one panorama, which never overlap. Empty for any other photo."""

    def may_overlap(self, other: "PairablePhoto") -> bool:
        return not (self.rig and self.rig == other.rig)


def in_capture_order(photos: Iterable[CaptureDetails]) -> list[PairablePhoto]:
    return [
        PairablePhoto(
            photo.digest, photo.scan_set, _position_cm(photo.gps) if photo.gps else None, photo.rig
        )
        for photo in sorted(photos, key=_capture_order)
    ]


def _capture_order(photo: CaptureDetails) -> tuple[object, ...]:
    """Sorts by scan set, then by camera (each has its own clock), then by time, then by name.

    The views of panoramas are sorted by direction first, as each overlaps its like in the next.
    Digits in a name are read as numbers: frame9 comes before frame10.
    """
    parts = re.split(r"([0-9]+)", photo.name)
    name = [int(part) if index % 2 else part for index, part in enumerate(parts)]
    time = math.inf if photo.captured_at_s is None else photo.captured_at_s
    direction = photo.view.name if photo.view else ""
    return photo.scan_set, photo.camera_model, direction, time, name, photo.name, photo.digest


def _position_cm(gps: GpsFix) -> tuple[int, int, int]:
    latitude, longitude = math.radians(gps.latitude_deg), math.radians(gps.longitude_deg)
    from_axis = EARTH_RADIUS_CM * math.cos(latitude)
    return (
        round(from_axis * math.cos(longitude)),
        round(from_axis * math.sin(longitude)),
        round(EARTH_RADIUS_CM * math.sin(latitude)),
    )
