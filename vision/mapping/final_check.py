"""The last check of a refined model, which cuts it back or refuses it.

Calibration has already asked whether a freer model fits far better, and has measured how structured
the residuals are. What remains is whether the verified pairs agree with the model, and whether the
observations determine each pose and the model's shape.
"""

from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np

from slackwater.vision.arrays import Indices
from slackwater.vision.mapping.final_refinement import adjust_precisely
from slackwater.vision.mapping.options import (
    BundleAdjustmentOptions,
    MapperOptions,
    UncertaintyOptions,
)
from slackwater.vision.mapping.reconstruction import Reconstruction
from slackwater.vision.mapping.uncertainty import PoseUncertainty
from slackwater.vision.mapping.validation import is_valid, remove_unsupported_photos
from slackwater.vision.mapping.view_graph import pairs_among
from slackwater.vision.two_view.photo_pair import PhotoPair

Rejection = Literal["uncertain_pose", "uncertain_shape"]
"""Why the check has taken a photo out: for its own pose, or together with its whole model."""


class CheckResult(NamedTuple):
    uncertainty_deg: float | None
    """The typical deviation of a relative pose in what remains, or None if the model is refused."""
    rejections: dict[int, Rejection]


def check_model(
    model: Reconstruction,
    pairs: Sequence[PhotoPair],
    adjustment: BundleAdjustmentOptions,
    options: MapperOptions,
) -> CheckResult:
    """Removes the photos that fail, in place. The loss of `adjustment` must suit the noise."""
    rejections: dict[int, Rejection] = {}
    while True:
        remove_unsupported_photos(model, pairs, options)
        if not is_valid(model, pairs, options.validation):
            return CheckResult(None, rejections)
        uncertainty = PoseUncertainty(model, adjustment, options)
        if not len(uncertain := _uncertain_photos(model, uncertainty, adjustment, options)):
            break
        removed = np.flatnonzero(model.rigs.whole(uncertain)).tolist()
        rejections |= dict.fromkeys(removed, "uncertain_pose")
        model.deregister(uncertain)
        adjust_precisely(model, options.final.tracks, adjustment, options)

    if _shape_is_uncertain(model, pairs, uncertainty, adjustment, options):
        rejections |= dict.fromkeys(np.flatnonzero(model.registered).tolist(), "uncertain_shape")
        return CheckResult(None, rejections)
    return CheckResult(uncertainty.typical_deg(), rejections)


def _uncertain_photos(
    model: Reconstruction,
    uncertainty: PoseUncertainty,
    adjustment: BundleAdjustmentOptions,
    options: MapperOptions,
) -> Indices:
    """Returns the photos that would be uncertain even if the lenses that photos share were known.

    Removing a photo cannot help against an uncertain lens.
    """
    # Known lenses leave less uncertainty, so most models need no second covariance.
    if len(uncertainty.uncertain_photos()):
        uncertainty = PoseUncertainty(model, adjustment, options, shared_lenses_known=True)
    return uncertainty.uncertain_photos()


def _shape_is_uncertain(
    model: Reconstruction,
    pairs: Sequence[PhotoPair],
    uncertainty: PoseUncertainty,
    adjustment: BundleAdjustmentOptions,
    options: MapperOptions,
) -> bool:
    limits = options.uncertainty
    is_calibrated = model.cameras.focal_is_trusted[model.cameras.of_photo[model.registered]].any()
    limit = limits.max_typical_deg if is_calibrated else limits.max_uncalibrated_deg
    if uncertainty.typical_deg() < limit:
        return False
    if uncertainty.overlapping_deg() >= limits.max_flexible_deg:
        return True
    if model.pose_count >= limits.chain_photos:
        return False
    if not _hides_its_lens(model, pairs_among(pairs, model.registered), limits):
        return True
    # Only what comes from the lens is excused, and not a weak joint between two groups of photos.
    known = PoseUncertainty(model, adjustment, options, shared_lenses_known=True)
    return known.typical_deg() >= limits.max_photo_deg


def _hides_its_lens(
    model: Reconstruction, pairs: Sequence[PhotoPair], options: UncertaintyOptions
) -> bool:
    """Whether the model is a plane or a ring, whose lens no more such photos would pin down."""
    is_plane = sum(pair.is_planar for pair in pairs) > options.plane_share * len(pairs)
    rotations = model.rigs.rig_from_world(np.flatnonzero(model.registered), model.rotations)
    # The angle between rotations A and B has the cosine (trace(A Bᵀ) - 1) / 2.
    cosine = (np.einsum("aij,bij->ab", rotations, rotations).min() - 1) / 2
    is_ring = bool(cosine < np.cos(np.radians(options.ring_angle_deg)))
    return model.pose_count >= options.min_flexible_photos and (is_plane or is_ring)
