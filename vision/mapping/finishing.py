"""From a calibrated model to a precise one: sharpened observations, GPS, no outliers."""

from collections.abc import Sequence

import numpy as np

from slackwater.kinds.builtin.photos.results import Photo
from slackwater.vision.arrays import Mask
from slackwater.vision.geo.georeference import place
from slackwater.vision.mapping.bundle_adjustment import Adjustment
from slackwater.vision.mapping.calibration import FINAL_ITERATIONS, are_few, freedom_of
from slackwater.vision.mapping.incremental import SCALE_PX
from slackwater.vision.mapping.keypoint_refinement import sharpen
from slackwater.vision.mapping.pictures import Pictures
from slackwater.vision.mapping.reconstruction import Bundle
from slackwater.vision.mapping.selection import FINAL_TRACKS_PER_PHOTO, strongest_tracks
from slackwater.vision.mapping.triangulation import triangulate
from slackwater.vision.mapping.uncertainty import drop_uncertain

SCALE_PER_MEDIAN = 2.0
TWO_VIEW_SLACK = 2.0  # a point of two views absorbs three of their four errors
MAX_ERROR_PX = 2.0
MAX_ERROR_PER_MEDIAN = 8.0
MIN_FILTER_PX = 0.75


def polish(bundle: Bundle, pictures: Pictures, photos: Sequence[Photo], new: Mask) -> None:
    """`new` marks the photos that were not sharpened with this model before."""
    sharpen(bundle, pictures, new)
    for loosely in (False,) if are_few(new, bundle) else (True, False):
        scale_px = _drop_outliers(bundle, loosely=loosely)
        place(bundle, photos)
        _adjust(bundle, scale_px)
        if loosely:
            triangulate(bundle)
    while drop_uncertain(bundle, scale_px) and bundle.length.any():
        _adjust(bundle, scale_px)
    bundle.used &= bundle.sharpened[bundle.track]
    bundle.recount()
    _drop_outliers(bundle, loosely=False)


def _adjust(bundle: Bundle, scale_px: float) -> None:
    tracks = strongest_tracks(bundle, FINAL_TRACKS_PER_PHOTO)
    Adjustment(bundle, tracks, scale_px, freedom_of(bundle)).run(FINAL_ITERATIONS)


def _drop_outliers(bundle: Bundle, *, loosely: bool) -> float:
    """Settles all points first. Returns the scale for a robust loss at the present noise."""
    every = Adjustment(bundle, np.flatnonzero(bundle.length), SCALE_PX / 2)
    every.refine_points(2)
    if not len(every.rows):
        return SCALE_PX
    # Two views always meet somewhere, so they say little of the noise.
    checked = bundle.length[bundle.track[every.rows]] >= min(3, bundle.length.max())
    median = float(np.median((every.errors * np.sqrt(bundle.weight[every.rows]))[checked]))
    if bundle.length.max() == 2:
        median *= TWO_VIEW_SLACK
    limit = (
        MAX_ERROR_PX
        if loosely
        else np.clip(MAX_ERROR_PER_MEDIAN * median, MIN_FILTER_PX, MAX_ERROR_PX)
    )
    bundle.used[every.rows[~(every.errors < limit)]] = False
    bundle.recount()
    return max(SCALE_PER_MEDIAN * median, 1e-3)
