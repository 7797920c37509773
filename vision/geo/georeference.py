"""A model's frame: upright, and on the Earth where its photos have GPS."""

from collections.abc import Sequence

import numpy as np

from slackwater.kinds.builtin.mapping.results import Origin
from slackwater.kinds.builtin.photos.results import Photo
from slackwater.vision.geo import gps
from slackwater.vision.geo.geodesy import east_north_up
from slackwater.vision.geo.upright import upright_from_world
from slackwater.vision.geometry.similarity import Similarity
from slackwater.vision.mapping.reconstruction import Bundle

# For each EXIF orientation from 1 to 8, the direction in the pixels that is shown downwards.
_DOWNS = np.array([(0, 1), (0, 1), (0, -1), (0, -1), (1, 0), (1, 0), (-1, 0), (-1, 0)], float)


def place(bundle: Bundle, photos: Sequence[Photo]) -> Origin | None:
    """Moves the model. If it gets an origin, its sound fixes hold it in later adjustments.

    If not, its points lie around zero, one unit from a typical camera.
    """
    own = np.flatnonzero(bundle.registered).tolist()
    downs = _DOWNS[[photos[each].orientation - 1 for each in own]]
    rotation = upright_from_world(bundle.rotations[own], bundle.centres[own], downs)
    middle = np.median(bundle.points[bundle.length > 0], axis=0)
    scale = 1 / float(np.median(np.linalg.norm(bundle.centres[own] - middle, axis=1)))
    bundle.move(Similarity(scale, rotation, -scale * rotation @ middle))
    bundle.fix_deviations[:] = np.inf

    fixes = {each: fix for each in own if (fix := photos[each].gps)}
    if len(fixes) < gps.MIN_FIXES:
        return None
    places = np.array(
        [(f.latitude_deg, f.longitude_deg, f.altitude_m) for f in fixes.values()], float
    )
    has_altitude = ~np.isnan(places[:, 2])
    places[~has_altitude, 2] = np.median(places[has_altitude, 2]) if has_altitude.any() else 0
    # A median that is one of the values stays among them at the date line too.
    origin = np.quantile(places, 0.5, axis=0, method="lower")
    located, metres = list(fixes), east_north_up(places, origin)
    accuracy = np.array([fix.accuracy_m or 0.0 for fix in fixes.values()])
    overlay = gps.overlay(bundle.centres[located], metres, has_altitude, accuracy)
    if overlay is None:
        return None
    bundle.move(overlay.earth_from_model)
    bundle.fixes[located], bundle.fix_deviations[located] = metres, overlay.deviations
    latitude, longitude, altitude = origin.tolist()
    return Origin(latitude, longitude, altitude if has_altitude.any() else None)
