"""What is known of a 360° panorama, and of the pinhole views that are cut from it.

A panorama's frame is that of a camera that looks at its centre: x to the right, y down, z forward.
Longitude and yaw grow to the right, and latitude and pitch upwards. This module loads no NumPy.
"""

import math

import msgspec

Rotation = tuple[tuple[float, float, float], ...]

VIEW_NAMES = frozenset({"front", "right", "back", "left", "up", "down"})


class Panorama(msgspec.Struct, frozen=True):
    """The part of the sphere that an equirectangular image shows. By default that is all of it."""

    width_deg: float = 360.0
    top_deg: float = 90.0
    bottom_deg: float = -90.0


class View(msgspec.Struct, frozen=True):
    """A pinhole view of a panorama. It has no distortion, and its principal point is central."""

    name: str
    """Its direction: one of `VIEW_NAMES`."""
    yaw_deg: float
    pitch_deg: float
    width: int
    height: int
    focal_px: float

    def image_name(self, whole_name: str) -> str:
        """The name of the view's JPEG, given the name that the whole panorama's would have."""
        return f"{whole_name.removesuffix('.jpg')}-{self.name}.jpg"

    @property
    def view_from_panorama(self) -> Rotation:
        yaw, pitch = math.radians(self.yaw_deg), math.radians(self.pitch_deg)
        sin, cos = math.sin, math.cos
        return (
            (cos(yaw), 0.0, -sin(yaw)),
            (sin(pitch) * sin(yaw), cos(pitch), sin(pitch) * cos(yaw)),
            (cos(pitch) * sin(yaw), -sin(pitch), cos(pitch) * cos(yaw)),
        )


def whole_image_name(name: str) -> str:
    """Undoes `View.image_name`. Any other name is returned as it is."""
    stem, _, direction = name.removesuffix(".jpg").rpartition("-")
    return f"{stem}.jpg" if direction in VIEW_NAMES else name
