"""Chooses a reconstruction's coordinate frame: upright, and in metres if its photos have GPS."""

from collections.abc import Sequence

import numpy as np

from slackwater.vision.geo.geodesy import enu_from_geodetic
from slackwater.vision.geo.gps_alignment import GpsAlignmentOptions, align_to_gps
from slackwater.vision.geo.gps_fix import GpsFix
from slackwater.vision.geo.upright import UprightOptions, upright_from_world
from slackwater.vision.geometry.similarity import Similarity
from slackwater.vision.mapping.inputs import PhotoMetadata
from slackwater.vision.mapping.options import MapperOptions
from slackwater.vision.mapping.reconstruction import Reconstruction

# The direction in the pixels that is displayed downwards, for each EXIF orientation from 1 to 8.
_IMAGE_DOWN = np.array([(0, 1), (0, 1), (0, -1), (0, -1), (1, 0), (1, 0), (-1, 0), (-1, 0)], float)


def georeference(
    model: Reconstruction, photos: Sequence[PhotoMetadata], options: MapperOptions
) -> GpsFix | None:
    """Transforms the model, and returns the position of its origin if GPS could place it.

    If so, the inlier GPS fixes become priors for later bundle adjustments. If not, the model is
    centred on its points, and scaled so that the median camera is one unit from that centre.
    """
    _normalise(model, photos, options.upright)
    model.gps_deviations[:] = np.inf
    return _move_to_gps(model, photos, options.gps)


def _normalise(
    model: Reconstruction, photos: Sequence[PhotoMetadata], options: UprightOptions
) -> None:
    registered = np.flatnonzero(model.registered).tolist()
    centres = model.centres[registered]
    downs = _IMAGE_DOWN[[photos[each].orientation - 1 for each in registered]]
    rotation = upright_from_world(model.rotations[registered], centres, downs, options)
    middle = np.median(model.points[model.track_length > 0], axis=0)
    scale = 1 / float(np.median(np.linalg.norm(centres - middle, axis=1)))
    model.transform(Similarity(scale, rotation, -scale * rotation @ middle))


def _move_to_gps(
    model: Reconstruction, photos: Sequence[PhotoMetadata], options: GpsAlignmentOptions
) -> GpsFix | None:
    registered = np.flatnonzero(model.registered).tolist()
    fixes = {photo: fix for photo in registered if (fix := photos[photo].gps)}
    if len(fixes) < options.min_fixes:
        return None
    geodetic = np.array(
        [(fix.latitude_deg, fix.longitude_deg, fix.altitude_m) for fix in fixes.values()], float
    )
    has_altitude = ~np.isnan(geodetic[:, 2])
    geodetic[~has_altitude, 2] = np.median(geodetic[has_altitude, 2]) if has_altitude.any() else 0
    # The lower median is one of the values, so it lies among the fixes even at the date line.
    origin = np.quantile(geodetic, 0.5, axis=0, method="lower")
    located, metres = list(fixes), enu_from_geodetic(geodetic, origin)
    accuracy = np.array([fix.accuracy_m or 0.0 for fix in fixes.values()])
    alignment = align_to_gps(model.centres[located], metres, has_altitude, accuracy, options)
    if alignment is None:
        return None
    model.transform(alignment.enu_from_model)
    model.gps_positions[located], model.gps_deviations[located] = metres, alignment.deviations
    latitude, longitude, altitude = origin.tolist()
    return GpsFix(latitude, longitude, altitude if has_altitude.any() else None)
