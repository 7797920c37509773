"""Finds the photos whose poses are uncertain, from the covariance of bundle adjustment."""

import numpy as np

from slackwater.vision.arrays import Floats, Indices
from slackwater.vision.cameras.camera_arrays import Cameras
from slackwater.vision.geometry.rotations import cross_matrix
from slackwater.vision.mapping.bundle_adjustment import BundleAdjuster
from slackwater.vision.mapping.options import IntrinsicsPriors, MapperOptions, UncertaintyOptions
from slackwater.vision.mapping.reconstruction import Reconstruction
from slackwater.vision.mapping.track_selection import select_tracks


def uncertain_photos(
    model: Reconstruction, loss_scale_px: float, options: MapperOptions
) -> Indices:
    """Returns the photos whose pose relative to many others is uncertain.

    Such a photo depends on a few matches, or on a focal length that the views do not determine.
    `loss_scale_px` is the scale of the robust loss that suits the measured noise.
    """
    limits = options.uncertainty
    photos = np.flatnonzero(model.points_per_photo())
    if not 2 <= len(photos) <= limits.max_photos:
        return np.empty(0, np.intp)
    tracks = select_tracks(model, options.final.tracks)
    priors, max_deviation_deg = _priors_and_limit(model.cameras, photos, options)
    adjustment = options.bundle_adjustment.with_loss_scale(loss_scale_px)
    covariance = BundleAdjuster(model, tracks, adjustment, priors).pose_covariance()
    rotations, centres = model.rotations[photos], model.centres[photos]
    deviations = pair_deviations_deg(rotations, centres, covariance, limits)

    # Drop the most uncertain photo until none of the rest has too many uncertain pairs.
    kept = np.arange(len(photos))
    while len(kept) > 1:
        among_kept = deviations[np.ix_(kept, kept)]
        uncertain_pairs = (among_kept >= max_deviation_deg).sum(axis=1)
        if uncertain_pairs.max() <= limits.max_uncertain_pair_share * len(kept):
            break
        kept = np.delete(kept, np.argmax(among_kept.sum(axis=1)))
    return np.delete(photos, kept)


def _priors_and_limit(
    cameras: Cameras, photos: Indices, options: MapperOptions
) -> tuple[IntrinsicsPriors | None, float]:
    """Returns the priors (None if the intrinsics count as known), and the allowed deviation."""
    limits, calibration = options.uncertainty, options.calibration
    used = np.unique(cameras.of_photo[photos])
    change = np.abs(np.log(cameras.focal[used] / cameras.prior_focal[used]))
    overruled = change > np.log(limits.overruled_focal_ratio)
    unknown_cameras = np.count_nonzero(~cameras.focal_is_trusted[used] | overruled)
    limit_by_photo_count = dict(limits.max_deviation_deg_by_photo_count)
    if unknown_cameras and len(photos) in limit_by_photo_count:
        return calibration.shared_priors, limit_by_photo_count[len(photos)]
    # A camera that many photos share counts as known. Otherwise every model of flat ground would be
    # uncertain, since another distortion and a dome-shaped ground fit the photos almost as well.
    if len(photos) >= calibration.min_photos_per_shared_camera * unknown_cameras:
        return None, limits.max_deviation_deg
    return calibration.shared_priors, limits.max_deviation_per_image_deg


def pair_deviations_deg(
    rotations: Floats, centres: Floats, covariance: Floats, options: UncertaintyOptions
) -> Floats:
    """Returns the (n, n) standard deviations of the relative poses.

    Each is that of the relative rotation or of the baseline's direction, whichever is larger.
    `covariance` is (n, 6, n, 6), for each photo's rotation about its own axes and its centre.
    """
    first, second = np.triu_indices(len(centres), 1)
    both = np.column_stack([first, second])
    joint = covariance[both[:, :, None], :, both[:, None, :]].swapaxes(2, 3).reshape(-1, 12, 12)

    # The (3, 12) Jacobians of both quantities by the two poses.
    baseline = centres[first] - centres[second]
    length = np.linalg.norm(baseline, axis=1)[:, None, None]
    cross = cross_matrix(baseline) / length.clip(min=1e-30)
    to_world, zero = rotations.mT, np.zeros_like(cross)
    sideways = cross @ cross
    rotation = np.concatenate([-to_world[first], zero, to_world[second], zero], axis=2)
    offset = np.concatenate([zero, sideways, length * cross @ to_world[second], -sideways], axis=2)
    direction = offset / length.clip(min=options.short_baseline_share * length.max())
    variances = [((each @ joint) * each).sum(axis=(1, 2)) for each in (rotation, direction)]

    deviations = np.zeros((len(centres), len(centres)))
    larger = np.maximum(*variances).clip(0)
    deviations[first, second] = deviations[second, first] = np.degrees(np.sqrt(larger))
    return deviations
