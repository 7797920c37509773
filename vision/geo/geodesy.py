"""Between GPS fixes and metres, on the WGS 84 ellipsoid."""

import numpy as np

from slackwater.vision.arrays import Floats

EQUATOR_RADIUS_M = 6_378_137.0
FLATTENING = 1 / 298.257223563
INVERTING_ROUNDS = 6  # for under a micrometre


def east_north_up(fixes: Floats, origin: Floats) -> Floats:
    """(n, 3) metres. Fixes and origin are latitude and longitude in degrees, and altitude."""
    return np.asarray((_earth_centred(fixes) - _earth_centred(origin)) @ _axes(origin))


def fixes_at(metres: Floats, origin: Floats) -> Floats:
    """The inverse of `east_north_up`."""
    x, y, z = (_earth_centred(origin) + metres @ _axes(origin).T).T
    eccentricity2, to_axis = FLATTENING * (2 - FLATTENING), np.hypot(x, y)
    # The normal meets the axis below the centre. Each round comes 150 times closer to that point.
    below = np.zeros_like(z)
    for _ in range(INVERTING_ROUNDS):
        latitude = np.arctan2(z + below, to_axis)
        radius = EQUATOR_RADIUS_M / np.sqrt(1 - eccentricity2 * np.sin(latitude) ** 2)
        below = eccentricity2 * radius * np.sin(latitude)
    altitude = np.hypot(z + below, to_axis) - radius
    return np.column_stack([np.degrees(latitude), np.degrees(np.arctan2(y, x)), altitude])


def _axes(origin: Floats) -> Floats:
    latitude, longitude = np.radians(origin[:2])
    east, up = np.array([-np.sin(longitude), np.cos(longitude), 0]), _normal(latitude, longitude)
    return np.column_stack([east, np.cross(up, east), up])


def _earth_centred(fixes: Floats) -> Floats:
    normal = _normal(*np.radians(fixes[..., :2]).T)
    polar = (1 - FLATTENING) ** 2
    to_axis = EQUATOR_RADIUS_M / np.sqrt(1 - (1 - polar) * normal[..., 2:] ** 2)
    return np.asarray(normal * (to_axis * [1, 1, polar] + fixes[..., 2:]))


def _normal(latitude: Floats, longitude: Floats) -> Floats:
    level = np.cos(latitude)
    return np.stack([level * np.cos(longitude), level * np.sin(longitude), np.sin(latitude)], -1)
