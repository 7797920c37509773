"""Self-calibration: refines the intrinsics, the camera models and which photos share a camera."""

import enum
from typing import assert_never

import numpy as np

from slackwater.vision.arrays import Indices
from slackwater.vision.cameras.models.radial import K1, RADIAL
from slackwater.vision.cameras.models.radial_fisheye import RADIAL_FISHEYE
from slackwater.vision.mapping.bundle_adjustment import BundleAdjuster, soft_inlier_count
from slackwater.vision.mapping.incremental import adjust_global_bundle
from slackwater.vision.mapping.options import CalibrationOptions, IntrinsicsPriors, MapperOptions
from slackwater.vision.mapping.reconstruction import Reconstruction
from slackwater.vision.mapping.track_selection import select_tracks


class CameraSharing(enum.Enum):
    """How the registered photos share cameras, which decides how much can be calibrated."""

    SHARED = enum.auto()
    """Several photos for each camera."""
    PER_IMAGE = enum.auto()
    """Nearly a camera for each photo, and enough photos to find their principal points."""
    FEW_PHOTOS = enum.auto()
    """Nearly a camera for each photo, and too few photos to find their principal points."""


def camera_sharing(model: Reconstruction, options: CalibrationOptions) -> CameraSharing:
    if model.registered_count >= options.min_photos_per_shared_camera * _camera_count(model):
        return CameraSharing.SHARED
    if model.registered_count >= options.min_photos_for_per_image_intrinsics:
        return CameraSharing.PER_IMAGE
    return CameraSharing.FEW_PHOTOS


def calibration_priors(model: Reconstruction, options: CalibrationOptions) -> IntrinsicsPriors:
    match sharing := camera_sharing(model, options):
        case CameraSharing.SHARED:
            return options.shared_priors
        case CameraSharing.PER_IMAGE:
            return options.per_image_priors
        case CameraSharing.FEW_PHOTOS:
            return options.fixed_principal_point_priors
        case _:
            assert_never(sharing)


def calibrate(model: Reconstruction, options: MapperOptions) -> Reconstruction:
    """Refines all intrinsics, and tries a fisheye model and a focal length for each photo.

    `model` is changed in place, but the result may be a better copy: continue with the result.
    """
    if camera_sharing(model, options.calibration) is CameraSharing.PER_IMAGE:
        _adjust_twice(model, options.calibration.crop_priors, options)
    _adjust(model, calibration_priors(model, options.calibration), options)
    if not model.cameras.model_is_fixed:
        model = _try_fisheye(model, options)
    if not model.cameras.focal_is_fixed:
        model = _try_separate_zooms(model, options)
    return model


def merge_equal_cameras(
    model: Reconstruction, group_of_photo: Indices, options: MapperOptions
) -> None:
    """Lets photos of one group share a camera if their focal lengths agree, and adjusts.

    A group is the photos that shared a camera before each was given its own.
    """
    focal = model.cameras.focal[model.cameras.of_photo]
    max_ratio = 1 + options.calibration.same_focal_tolerance
    order = np.lexsort((focal, group_of_photo))
    order = order[model.registered[order]]
    first, first_of_photo = order[0], np.arange(len(focal))
    for photo in order:
        same_group = group_of_photo[photo] == group_of_photo[first]
        if not (same_group and focal[photo] < max_ratio * focal[first]):
            first = photo
        first_of_photo[photo] = first
    model.cameras = model.cameras.regrouped(first_of_photo)
    model.cameras.prior_focal = model.cameras.focal
    _adjust(model, calibration_priors(model, options.calibration), options)


def _try_fisheye(model: Reconstruction, options: MapperOptions) -> Reconstruction:
    """Returns a copy in which wide, barrel-distorted cameras are fisheyes, if that fits better."""
    cameras, limits = model.cameras, options.calibration
    suspects = cameras.model_index == cameras.models.index(RADIAL)
    suspects &= cameras.parameters[:, K1] < limits.fisheye_suspect_k1
    suspects &= cameras.focal < limits.max_fisheye_focal_ratio * cameras.longer_side
    if not suspects.any():
        return model
    fisheye = model.copy()
    fisheye.cameras.model_index[suspects] = cameras.models.index(RADIAL_FISHEYE)
    fisheye.cameras.parameters[suspects, RADIAL_FISHEYE.distortion] = 0
    _adjust_twice(fisheye, calibration_priors(fisheye, limits), options)
    return max(model, fisheye, key=lambda each: soft_inlier_count(each, options.bundle_adjustment))


def _try_separate_zooms(model: Reconstruction, options: MapperOptions) -> Reconstruction:
    """Returns a copy with a camera for each zoom setting, or `model` if no camera was zoomed."""
    registered = np.flatnonzero(model.registered)
    if _camera_count(model) == len(registered):
        return model
    is_large = len(registered) > options.calibration.zoom_test_photos
    # In a large model, a cheap test on the worst-fitting photos comes first.
    if is_large and _with_own_focals(model, _worst_fitting_photos(model, options), options) is None:
        return model
    if (split := _with_own_focals(model, registered, options)) is None:
        return model
    # Reset the principal point and the distortion, which were fitted to the wrong focal lengths.
    cameras = split.cameras
    to_reset = cameras.is_refined
    to_reset[cameras.layout.focal] = False
    cameras.parameters[:, to_reset] = 0
    cameras.focal_is_trusted[:] = False
    cameras.prior_focal = cameras.focal
    split.update_rays()
    _adjust_twice(split, options.calibration.fixed_principal_point_priors, options)
    merge_equal_cameras(split, model.cameras.of_photo, options)
    return split


def _with_own_focals(
    model: Reconstruction, photos: Indices, options: MapperOptions
) -> Reconstruction | None:
    """Returns a copy with a focal length for each of these photos.

    Returns None unless that fits them far better than `model` does, and the focal lengths differ.
    """
    limits, adjustment = options.calibration, options.bundle_adjustment
    moving = np.isin(np.arange(len(model.registered)), photos)
    split = model.copy()
    split.cameras = model.cameras.with_own_camera_for(moving)
    tracks = select_tracks(model, options.tracks, photos)
    adjuster = BundleAdjuster(split, tracks, adjustment, limits.zoom_test_priors, moving)
    in_photos = moving[model.photo[adjuster.rows]]

    def mean_loss() -> float:
        return float(np.log1p((adjuster.errors[in_photos] / adjustment.loss_scale_px) ** 2).mean())

    before = mean_loss()
    adjuster.run(limits.iterations)
    fits_better = before - mean_loss() > limits.min_zoom_gain * before + limits.min_zoom_gain_px**2
    zooms = np.log(split.cameras.focal_of(photos) / model.cameras.focal_of(photos))
    return split if fits_better and np.ptp(zooms) > limits.min_zoom_range else None


def _worst_fitting_photos(model: Reconstruction, options: MapperOptions) -> Indices:
    tracks = select_tracks(model, options.tracks)
    measured = BundleAdjuster(model, tracks, options.bundle_adjustment)
    photo = model.photo[measured.rows]
    mean_error = np.bincount(photo, measured.errors) / np.bincount(photo).clip(min=1)
    count = min(options.calibration.zoom_test_photos, np.count_nonzero(mean_error))
    return np.argsort(-mean_error, kind="stable")[:count]


def _camera_count(model: Reconstruction) -> int:
    return len(np.unique(model.cameras.of_photo[model.registered]))


def _adjust(model: Reconstruction, priors: IntrinsicsPriors, options: MapperOptions) -> None:
    adjust_global_bundle(model, priors, options.calibration.iterations, options)


def _adjust_twice(model: Reconstruction, priors: IntrinsicsPriors, options: MapperOptions) -> None:
    """Adjusts twice: the second run includes observations that the old intrinsics rejected."""
    _adjust(model, priors, options)
    _adjust(model, priors, options)
