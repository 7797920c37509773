"""Between GPS fixes and metres, on the WGS 84 ellipsoid."""

import numpy as np

from slackwater.kinds.mapping.arrays import Floats

EQUATOR_RADIUS_M = 6_378_137.0
FLATTENING = 1 / 298.257223563


def east_north_up(fixes: Floats, origin: Floats) -> Floats:
    """(n, 3) metres. Fixes and origin are latitude and longitude in degrees, and altitude."""
    latitude, longitude = np.radians(origin[:2])
    east, up = np.array([-np.sin(longitude), np.cos(longitude), 0]), _normal(latitude, longitude)
    axes = np.column_stack([east, np.cross(up, east), up])
    return np.asarray((_earth_centred(fixes) - _earth_centred(origin)) @ axes)


def _earth_centred(fixes: Floats) -> Floats:
    normal = _normal(*np.radians(fixes[..., :2]).T)
    polar = (1 - FLATTENING) ** 2
    to_axis = EQUATOR_RADIUS_M / np.sqrt(1 - (1 - polar) * normal[..., 2:] ** 2)
    return np.asarray(normal * (to_axis * [1, 1, polar] + fixes[..., 2:]))


def _normal(latitude: Floats, longitude: Floats) -> Floats:
    level = np.cos(latitude)
    return np.stack([level * np.cos(longitude), level * np.sin(longitude), np.sin(latitude)], -1)
