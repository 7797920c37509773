"""From a grown model to a precise one: free lenses, sharpened observations, no outliers."""

from collections.abc import Sequence

import numpy as np

from slackwater.kinds.mapping.adjustment import Adjustment, Freedom
from slackwater.kinds.mapping.arrays import Indices, Mask
from slackwater.kinds.mapping.bundle import Bundle
from slackwater.kinds.mapping.growth import SCALE_PX, TRACKS_PER_PHOTO, adjust, close_observations
from slackwater.kinds.mapping.lenses import CX, FOCAL, K1, K2
from slackwater.kinds.mapping.pictures import Pictures
from slackwater.kinds.mapping.placing import place
from slackwater.kinds.mapping.selection import strongest_tracks
from slackwater.kinds.mapping.sharpening import sharpen
from slackwater.kinds.mapping.triangulation import triangulate
from slackwater.kinds.photos.results import Photo

FREE = Freedom(focal=0.05, centre=0.01, k1=0.1, k2=0.1)
# A few photos cannot tell a shifted principal point from a turn.
CAUTIOUS = Freedom(focal=0.05, k1=0.05, k2=0.02)
MIN_PHOTOS_FOR_CENTRE = 3

# A pinhole imitates a fisheye with k1 = -1/3, and a wide rectilinear lens has far less.
FISHEYE_SUSPECTED_K1 = -0.15
MAX_FISHEYE_SIDES = 0.75  # in a narrower view, two radial terms fit any projection

MIN_SPLIT_GAIN = 0.15  # of the cost; one focal length for each photo gains a little by chance
MIN_SPLIT_ZOOM = 0.03  # an unknown principal point can pass for less
SAME_FOCAL_SHARE = 0.02

FINAL_TRACKS_PER_PHOTO = 700
FINAL_ITERATIONS = 10
SCALE_PER_MEDIAN = 2.0
TWO_VIEW_SLACK = 2.0  # a point of two views absorbs three of their four errors
MAX_ERROR_PX = 2.0
MAX_ERROR_PER_MEDIAN = 8.0
MIN_FILTER_PX = 0.75


def calibrate(bundle: Bundle) -> Bundle:
    """Frees the lenses, and gives photos their own where one focal length does not fit them."""
    adjust(bundle, _freedom(bundle), FINAL_ITERATIONS)
    if bundle.lenses.values_given:
        return bundle
    bundle = _with_best_projection(bundle)
    registered = np.flatnonzero(bundle.registered)
    if len(np.unique(bundle.lenses.of_photo[registered])) == len(registered):
        return bundle
    tracks = strongest_tracks(bundle, TRACKS_PER_PHOTO)
    split = bundle.copy()
    split.lenses = bundle.lenses.regrouped(np.arange(len(bundle.registered)))
    apart = Adjustment(split, tracks, SCALE_PX, Freedom(focal=1))
    shared_cost = apart.cost
    apart.run(FINAL_ITERATIONS)
    zooms = split.lenses.focal(registered) / bundle.lenses.focal(registered)
    if apart.cost > (1 - MIN_SPLIT_GAIN) * shared_cost or np.ptp(np.log(zooms)) < MIN_SPLIT_ZOOM:
        return bundle
    # What the shared lens made of its other terms only made up for the focal lengths.
    split.lenses.values[:, CX:] = 0
    split.lenses.expected_focal = split.lenses.values[:, FOCAL].copy()
    split.refresh_rays()
    for _ in range(2):  # the second round has the points that the shared lens refused
        adjust(split, CAUTIOUS, FINAL_ITERATIONS)
    return regroup(split, bundle.lenses.of_photo)


def _with_best_projection(bundle: Bundle) -> Bundle:
    lenses = bundle.lenses
    bulging = ~lenses.fisheye & (lenses.values[:, K1] < FISHEYE_SUSPECTED_K1)
    bulging &= lenses.values[:, FOCAL] < MAX_FISHEYE_SIDES * lenses.side
    if lenses.projection_given or not bulging.any():
        return bundle
    other = bundle.copy()
    other.lenses.fisheye |= bulging
    other.lenses.values[bulging, K1 : K2 + 1] = 0
    for _ in range(2):  # the second round has the points at the rim
        adjust(other, _freedom(other), FINAL_ITERATIONS)
    return max(bundle, other, key=close_observations)


def regroup(split: Bundle, may_share: Indices) -> Bundle:
    """Lets photos of one `may_share` group share a lens again where their focal lengths agree."""
    focal = split.lenses.values[split.lenses.of_photo, FOCAL]
    groups = np.arange(len(focal))
    order = np.lexsort((focal, may_share))
    order = order[split.registered[order]]
    leader = order[0]
    for photo in order:
        alike = may_share[photo] == may_share[leader]
        if not (alike and focal[photo] < (1 + SAME_FOCAL_SHARE) * focal[leader]):
            leader = photo
        groups[photo] = leader
    split.lenses = split.lenses.regrouped(groups)
    split.lenses.expected_focal = split.lenses.values[:, FOCAL].copy()
    adjust(split, _freedom(split), FINAL_ITERATIONS)
    return split


def polish(bundle: Bundle, pictures: Pictures, photos: Sequence[Photo], new: Mask) -> None:
    """`new` marks the photos that were not sharpened with this model before."""
    sharpen(bundle, pictures, new)
    for iterations in (FINAL_ITERATIONS, FINAL_ITERATIONS // 2):
        scale_px = _drop_outliers(bundle, loosely=iterations == FINAL_ITERATIONS)
        place(bundle, photos)
        tracks = strongest_tracks(bundle, FINAL_TRACKS_PER_PHOTO)
        Adjustment(bundle, tracks, scale_px, _freedom(bundle)).run(iterations)
        triangulate(bundle)
    bundle.used &= bundle.sharpened[bundle.track]
    bundle.recount()
    _drop_outliers(bundle, loosely=False)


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


def _freedom(bundle: Bundle) -> Freedom:
    cameras = len(np.unique(bundle.lenses.of_photo[bundle.registered]))
    return FREE if bundle.registered.sum() >= MIN_PHOTOS_FOR_CENTRE * cameras else CAUTIOUS
