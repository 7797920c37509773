"""Finds the lenses of a grown model: their terms, their projection, and who shares one."""

import numpy as np

from slackwater.vision.arrays import Indices, Mask
from slackwater.vision.cameras.lenses import CX, FOCAL, K1, K2
from slackwater.vision.mapping.bundle_adjustment import Adjustment, Freedom
from slackwater.vision.mapping.incremental import (
    SCALE_PX,
    TRACKS_PER_PHOTO,
    adjust,
    adjust_around,
    close_observations,
)
from slackwater.vision.mapping.reconstruction import Bundle
from slackwater.vision.mapping.selection import strongest_tracks

FREE = Freedom(focal=0.05, centre=0.006, k1=0.1, k2=0.1)
# A few photos cannot tell a shifted principal point from a turn.
CAUTIOUS = Freedom(focal=0.05, k1=0.05, k2=0.02)
MIN_PHOTOS_FOR_CENTRE = 3
# With square pixels, four photos fix a focal length and a principal point each. One more checks.
MIXED = Freedom(focal=0.05, centre=0.006, k1=0.05, k2=0.02)
MIN_PHOTOS_FOR_OWN_CENTRES = 5
CROPPED = Freedom(focal=0.05, centre=0.05, k1=0.02)

# A pinhole imitates a fisheye with k1 = -1/3, and a wide rectilinear lens has far less.
FISHEYE_SUSPECTED_K1 = -0.15
MAX_FISHEYE_SIDES = 0.75  # in a narrower view, two radial terms fit any projection

PROBED_PHOTOS = 16  # if the worst fitting of a larger model need no zoom of their own, none does
MIN_SPLIT_GAIN = 0.15  # of the cost; one focal length for each photo gains a little by chance
MIN_SPLIT_GAIN_PX = 0.12  # in very sharp photos, it also takes up other small faults of the lens
MIN_SPLIT_ZOOM = 0.03  # an unknown principal point can pass for less
SAME_FOCAL_SHARE = 0.02

FEW_NEW_SHARE = 0.15  # of the photos; so few hardly move the others
FITTING_ERROR_PX = 0.6  # what keypoints give under the right lens

FINAL_ITERATIONS = 10


def calibrate(bundle: Bundle) -> Bundle:
    """Frees the lenses, and gives photos their own where one focal length does not fit them."""
    if freedom_of(bundle) == MIXED:
        for _ in range(2):  # the second round has the points that a crop refused
            adjust(bundle, CROPPED, FINAL_ITERATIONS)
    adjust(bundle, freedom_of(bundle), FINAL_ITERATIONS)
    if bundle.lenses.values_given:
        return bundle
    bundle = _with_best_projection(bundle)
    registered = np.flatnonzero(bundle.registered)
    if len(np.unique(bundle.lenses.of_photo[registered])) == len(registered):
        return bundle
    if len(registered) > PROBED_PHOTOS and _split(bundle, _worst_fitting(bundle)) is None:
        return bundle
    if (split := _split(bundle, registered)) is None:
        return bundle
    # What the shared lens made of its other terms only made up for the focal lengths.
    split.lenses.values[:, CX:] = 0
    split.lenses.stated[:] = False
    split.lenses.expected_focal = split.lenses.values[:, FOCAL].copy()
    split.refresh_rays()
    for _ in range(2):  # the second round has the points that the shared lens refused
        adjust(split, CAUTIOUS, FINAL_ITERATIONS)
    return regroup(split, bundle.lenses.of_photo)


def _split(bundle: Bundle, photos: Indices) -> Bundle | None:
    """The model with a focal length for each of these photos, if that fits them far better."""
    split, everyone = bundle.copy(), np.arange(len(bundle.registered))
    moving = np.isin(everyone, photos)
    split.lenses = bundle.lenses.regrouped(np.where(moving, ~everyone, bundle.lenses.of_photo))
    tracks = strongest_tracks(bundle, TRACKS_PER_PHOTO, photos)
    apart = Adjustment(split, tracks, SCALE_PX, Freedom(focal=1), moving)
    own, shared_errors = moving[bundle.photo[apart.rows]], apart.errors
    apart.run(FINAL_ITERATIONS)
    before, after = (
        np.log1p((e[own] / SCALE_PX) ** 2).mean() for e in (shared_errors, apart.errors)
    )
    zooms = np.log(split.lenses.focal(photos) / bundle.lenses.focal(photos))
    gains = before - after > MIN_SPLIT_GAIN * before + MIN_SPLIT_GAIN_PX**2
    return split if gains and np.ptp(zooms) > MIN_SPLIT_ZOOM else None


def _worst_fitting(bundle: Bundle) -> Indices:
    seen = Adjustment(bundle, strongest_tracks(bundle, TRACKS_PER_PHOTO), SCALE_PX)
    photo = bundle.photo[seen.rows]
    mean_error = np.bincount(photo, seen.errors) / np.bincount(photo).clip(min=1)
    return np.argsort(-mean_error, kind="stable")[
        : min(PROBED_PHOTOS, np.count_nonzero(mean_error))
    ]


def fit_in(bundle: Bundle, new: Mask) -> bool:
    """Adjusts a few new photos alone. False if the whole model must be calibrated again."""
    if not are_few(new, bundle):
        return False
    if not new.any():
        return True
    photos = np.flatnonzero(new)
    adjust_around(bundle, photos.tolist())
    seen = Adjustment(bundle, strongest_tracks(bundle, TRACKS_PER_PHOTO, photos), SCALE_PX)
    errors = [seen.errors[bundle.photo[seen.rows] == photo] for photo in photos]
    return all(len(each) and np.median(each) < FITTING_ERROR_PX for each in errors)


def are_few(new: Mask, bundle: Bundle) -> bool:
    return bool(new.sum() < FEW_NEW_SHARE * bundle.registered.sum())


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
        adjust(other, freedom_of(other), FINAL_ITERATIONS)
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
    adjust(split, freedom_of(split), FINAL_ITERATIONS)
    return split


def freedom_of(bundle: Bundle) -> Freedom:
    cameras = len(np.unique(bundle.lenses.of_photo[bundle.registered]))
    photos = bundle.registered.sum()
    if photos >= MIN_PHOTOS_FOR_CENTRE * cameras:
        return FREE
    return MIXED if photos >= MIN_PHOTOS_FOR_OWN_CENTRES else CAUTIOUS
