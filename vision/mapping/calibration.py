"""Self-calibration: refines the intrinsics, with the freedom that the photos give evidence for."""

import numpy as np

from slackwater.vision.cameras.camera_arrays import CAMERA
from slackwater.vision.cameras.models.fisheye import FISHEYE
from slackwater.vision.cameras.projection import CX, DISTORTION, K1
from slackwater.vision.mapping.bundle_adjustment import soft_inlier_count
from slackwater.vision.mapping.evidence import LensEvidence
from slackwater.vision.mapping.incremental import adjust_global_bundle
from slackwater.vision.mapping.intrinsics_priors import usual_widths
from slackwater.vision.mapping.options import (
    BundleAdjustmentOptions,
    MapperOptions,
    TrackSelectionOptions,
)
from slackwater.vision.mapping.reconstruction import Reconstruction


def calibrate(model: Reconstruction, options: MapperOptions) -> Reconstruction:
    """Alternates between choosing the priors' widths and adjusting, until the widths settle.

    `model` is changed in place, but the result may be a better copy: continue with the result.
    """
    has_changed = update_widths(model, options.tracks, options.bundle_adjustment, options)
    _adjust(model, options)
    if (fisheye := _with_fisheyes(model, options)) and _better(model, fisheye, options) is fisheye:
        model, has_changed = fisheye, True
    for _ in range(options.calibration.max_rounds):
        if not has_changed:
            break
        has_changed = update_widths(model, options.tracks, options.bundle_adjustment, options)
        _adjust(model, options)
    if model.cameras.photos_differ:
        return _better(model, _with_shared_offsets_refitted(model, options), options)
    return model


def update_widths(
    model: Reconstruction,
    selection: TrackSelectionOptions,
    adjustment: BundleAdjustmentOptions,
    options: MapperOptions,
) -> bool:
    """Gives the priors the widths with the best evidence. The model must be adjusted afterwards.

    Returns whether a width beyond the usual one has changed much.
    """
    if not model.track_length.any():
        return False
    evidence = LensEvidence(model, selection, adjustment, options)
    cameras, widths = model.cameras, evidence.best_widths()
    usual = usual_widths(cameras, options.intrinsics)
    old, new = np.maximum(cameras.widths, usual), np.maximum(widths, usual)
    cameras.set_widths(widths, np.flatnonzero(model.registered))
    model.overdispersion = evidence.overdispersion(widths)
    factor = options.calibration.settled_width_factor
    return bool((np.maximum(old, new) > factor * np.minimum(old, new)).any())


def _with_fisheyes(model: Reconstruction, options: MapperOptions) -> Reconstruction | None:
    """Returns a copy in which wide, barrel-distorted cameras are fisheyes, if there are any."""
    cameras, limits = model.cameras, options.calibration
    photos = np.flatnonzero(model.registered)
    camera = cameras.of_photo[photos]
    is_open = ~cameras.is_named[camera] & (cameras.projection_index[camera] == 0)
    is_barrel = cameras.parameters[photos, K1] < limits.fisheye_suspect_k1
    is_wide = (
        cameras.focal_of(photos) < limits.max_fisheye_focal_ratio * cameras.longer_side[camera]
    )
    suspects = camera[is_open & is_barrel & is_wide]
    if not len(suspects):
        return None
    fisheye = model.copy()
    cameras = fisheye.cameras
    cameras.projection_index[suspects] = cameras.projections.index(FISHEYE)
    cameras.nominal[suspects, DISTORTION] = 0
    cameras.offsets[cameras.groups[:, np.isin(cameras.of_photo, suspects)], DISTORTION] = 0
    cameras.update_parameters()
    _adjust(fisheye, options)
    _adjust(fisheye, options)  # with the observations that the old intrinsics rejected
    return fisheye


def _with_shared_offsets_refitted(model: Reconstruction, options: MapperOptions) -> Reconstruction:
    """Returns a copy whose cameras' centres and distortion are fitted afresh, after the rest.

    They were first fitted as if the photos did not differ, which can leave a local minimum.
    """
    refitted, widths = model.copy(), model.cameras.widths.copy()
    widths[CAMERA, CX:] = 0
    refitted.cameras.set_widths(widths, np.flatnonzero(model.registered))
    _adjust(refitted, options)
    refitted.cameras.widths = model.cameras.widths.copy()
    _adjust(refitted, options)
    return refitted


def _better(one: Reconstruction, other: Reconstruction, options: MapperOptions) -> Reconstruction:
    return max(one, other, key=lambda model: soft_inlier_count(model, options.bundle_adjustment))


def _adjust(model: Reconstruction, options: MapperOptions) -> None:
    adjust_global_bundle(model, options.calibration.iterations, options)
