"""Makes a calibrated model precise: refines its keypoints, adds GPS priors and drops outliers."""

from collections.abc import Sequence

import numpy as np

from slackwater.vision.arrays import Mask
from slackwater.vision.mapping.bundle_adjustment import BundleAdjuster
from slackwater.vision.mapping.calibration import calibration_priors
from slackwater.vision.mapping.georeference import georeference
from slackwater.vision.mapping.image_cache import ImageCache
from slackwater.vision.mapping.inputs import PhotoMetadata
from slackwater.vision.mapping.keypoint_refinement import refine_keypoints
from slackwater.vision.mapping.options import MapperOptions
from slackwater.vision.mapping.previous_model import has_few_new_photos
from slackwater.vision.mapping.reconstruction import Reconstruction
from slackwater.vision.mapping.track_selection import select_tracks
from slackwater.vision.mapping.triangulation import triangulate
from slackwater.vision.mapping.uncertainty import uncertain_photos

_MIN_LOSS_SCALE_PX = 1e-3  # noise-free observations would give 0


def refine_model(
    model: Reconstruction,
    images: ImageCache,
    photos: Sequence[PhotoMetadata],
    new: Mask,
    options: MapperOptions,
) -> None:
    """Refines the model in place. `new` marks the photos that no earlier run had put in it."""
    refine_keypoints(model, images, new, options.keypoints)
    if not has_few_new_photos(model, new, options.extension):
        # An extra round, which a few new photos do not need. The poses do not fit the refined
        # keypoints yet, so it removes only gross outliers.
        loss_scale_px = _remove_outliers(model, options, only_gross=True)
        georeference(model, photos, options)
        _adjust(model, loss_scale_px, options)
        triangulate(model, options.triangulation)
    loss_scale_px = _remove_outliers(model, options)
    georeference(model, photos, options)
    _adjust(model, loss_scale_px, options)
    while len(uncertain := uncertain_photos(model, loss_scale_px, options)):
        model.deregister(uncertain)
        if not model.track_length.any():
            break
        _adjust(model, loss_scale_px, options)
    # Keypoint refinement gives a track its colour, so drop the tracks that it has not visited.
    model.remove_observations(~model.is_refined[model.track])
    _remove_outliers(model, options)


def _adjust(model: Reconstruction, loss_scale_px: float, options: MapperOptions) -> None:
    tracks = select_tracks(model, options.final.tracks)
    adjustment = options.bundle_adjustment.with_loss_scale(loss_scale_px)
    priors = calibration_priors(model, options.calibration)
    BundleAdjuster(model, tracks, adjustment, priors).run(options.calibration.iterations)


def _remove_outliers(
    model: Reconstruction, options: MapperOptions, *, only_gross: bool = False
) -> float:
    """Refines all points and removes outliers. Returns the loss scale that suits the noise."""
    limits = options.final
    adjustment = options.bundle_adjustment.with_loss_scale(limits.point_loss_scale_px)
    adjuster = BundleAdjuster(model, model.triangulated_tracks(), adjustment)
    adjuster.refine_points(adjustment.point_steps)
    rows, errors, longest = adjuster.rows, adjuster.errors, model.track_length.max(initial=0)
    if not len(rows):
        return options.bundle_adjustment.loss_scale_px
    # Two rays nearly always meet somewhere, so two-view points say little about the noise.
    informative = model.track_length[model.track[rows]] >= min(3, longest)
    median = float(np.median((errors * np.sqrt(model.weight[rows]))[informative]))
    if longest == 2:
        median *= limits.two_view_error_factor
    max_error_px = limits.max_error_px
    if not only_gross:
        adaptive_px = limits.outlier_error_per_median * median
        max_error_px = np.clip(adaptive_px, limits.min_outlier_error_px, max_error_px)
    model.remove_observations(rows[~(errors < max_error_px)])  # NaN counts as an outlier
    return max(limits.loss_scale_per_median * median, _MIN_LOSS_SCALE_PX)
