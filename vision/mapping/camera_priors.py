"""The terms of bundle adjustment that pull the cameras' intrinsics towards their priors."""

from typing import NamedTuple

import numpy as np

from slackwater.vision.arrays import Floats, Indices
from slackwater.vision.cameras.camera_arrays import Cameras
from slackwater.vision.mapping.options import BundleAdjustmentOptions, IntrinsicsPriors


class PriorResiduals(NamedTuple):
    weights: Floats
    residuals: Floats
    """Each parameter minus its prior value."""
    cost: float


class CameraPriors:
    """The priors of the `refined` cameras. Each array is (refined cameras, parameters)."""

    def __init__(
        self,
        cameras: Cameras,
        refined: Indices,
        moving_photos: Indices,
        priors: IntrinsicsPriors,
        options: BundleAdjustmentOptions,
    ) -> None:
        self._layout, self._refined = cameras.layout, refined
        self._prior_focal = cameras.prior_focal[refined, None]
        self._has_one_photo = np.bincount(cameras.of_photo)[refined] == 1
        noise = options.noise_per_loss_scale * options.loss_scale_px
        self._crop_scale2 = (options.crop_deviations * noise) ** 2

        deviations = _deviations(cameras, refined, priors, options)
        self.is_free = deviations > 0
        self._weights = (noise / np.where(self.is_free, deviations, np.inf)) ** 2
        # Photos of one camera share their errors, so many of them must not outweigh the prior.
        photo_counts = np.bincount(cameras.of_photo[moving_photos], minlength=len(cameras.focal))
        focal_weight = np.maximum(photo_counts[refined] / options.independent_photos, 1)
        self._weights[:, self._layout.focal] *= focal_weight[:, None]

    def evaluate(self, parameters: Floats) -> PriorResiduals:
        """Evaluates the priors at the parameters of all cameras."""
        weights, residuals = self._weights.copy(), parameters[self._refined]
        residuals[:, self._layout.focal] -= self._prior_focal
        costs = weights * residuals**2
        # A photo with its own camera may be a crop, so its principal point gets the Cauchy loss.
        croppable = self._has_one_photo, self._layout.principal_point
        loss = 1 + costs[croppable].sum(axis=1, keepdims=True) / self._crop_scale2
        weights[croppable] /= loss
        costs[croppable] = 0
        cost = float(costs.sum() + self._crop_scale2 * np.log(loss).sum())
        return PriorResiduals(weights, residuals, cost)


def _deviations(
    cameras: Cameras, refined: Indices, priors: IntrinsicsPriors, options: BundleAdjustmentOptions
) -> Floats:
    """Returns the standard deviation of each parameter's prior, or 0 for a fixed parameter."""
    layout, names = cameras.layout, cameras.layout.parameter_names
    widening = np.where(cameras.focal_is_trusted[refined], 1, options.guessed_focal_prior_factor)
    radial = {"k1": priors.k1, "k2": priors.k2}
    deviations = np.empty((len(refined), len(names)))
    deviations[:, layout.focal] = (priors.focal * cameras.prior_focal[refined] * widening)[:, None]
    deviations[:, layout.principal_point] = (
        priors.principal_point * cameras.longer_side[refined, None]
    )
    deviations[:, layout.distortion] = [
        radial.get(name, priors.other_distortion) for name in names[layout.distortion]
    ]
    deviations[:, ~cameras.is_refined] = 0
    return deviations
