"""Guesses the focal lengths that EXIF does not give, from fundamental matrices.

The right focal lengths turn a fundamental matrix into an essential matrix, which has two equal
singular values (Mendonça and Cipolla 1999).
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from slackwater.vision.arrays import Floats, Mask
from slackwater.vision.cameras.camera_arrays import Cameras
from slackwater.vision.two_view.photo_pair import PhotoPair


@dataclass(frozen=True, kw_only=True)
class FocalGuessOptions:
    """A focal ratio is a focal length divided by the image's longer side."""

    ratio_search: tuple[float, float, int] = (0.3, 5, 60)
    """The least and greatest focal ratio that are tried, and the number of geometric steps."""
    default_ratio: float = 1.0
    """The focal ratio of an ordinary lens."""
    default_weight: float = 0.2
    """The weight of the prior that pulls the focal ratio towards its default.

    The prior decides where the pairs cannot, as in sideways motion.
    """
    max_pairs: int = 100
    """Only this many pairs are used, those with the most inliers."""
    loss_scale: float = 0.01
    """The Cauchy loss's scale, for the relative difference between the two singular values."""


def guess_focal_lengths(
    cameras: Cameras, pairs: Sequence[PhotoPair], options: FocalGuessOptions
) -> None:
    """Estimates the focal lengths that neither EXIF, the user nor a calibration gave, in place.

    One focal ratio is found for all those cameras first, and then one for each.
    """
    unknown = np.flatnonzero(~cameras.focal_is_trusted)
    pairs = sorted((pair for pair in pairs if not pair.is_planar), key=lambda pair: -pair.inliers)
    of_pair = cameras.of_photo[np.array([pair.photos for pair in pairs], np.intp).reshape(-1, 2)]
    matrices = np.array([pair.matrix for pair in pairs]).reshape(-1, 3, 3)
    ratios = np.geomspace(*options.ratio_search)

    def best_ratio(varied: Mask, default: float) -> float:
        """Finds the best focal ratio for the cameras that the (pairs, 2) mask marks."""
        chosen = np.flatnonzero(varied.any(axis=1))[: options.max_pairs]
        if not len(chosen):
            return default
        tried = ratios[:, None, None] * cameras.longer_side[of_pair[chosen]]
        focals = np.where(varied[chosen], tried, cameras.focal[of_pair[chosen]])
        cost = _singular_value_cost(matrices[chosen], focals, options.loss_scale).mean(axis=1)
        cost += options.default_weight * np.log(ratios / default) ** 2
        return float(ratios[np.argmin(cost)])

    common = best_ratio(~cameras.focal_is_trusted[of_pair], options.default_ratio)
    cameras.set_focal(unknown, common * cameras.longer_side[unknown])
    if len(unknown) > 1:
        for _ in range(2):  # each camera's best ratio depends on those of the others
            for camera in unknown.tolist():
                ratio = best_ratio(of_pair == camera, common)
                cameras.set_focal(camera, ratio * cameras.longer_side[camera])
    cameras.prior_focal[unknown] = cameras.focal[unknown]


def _singular_value_cost(fundamentals: Floats, focals: Floats, loss_scale: float) -> Floats:
    """Returns (tries, pairs) costs, for (pairs, 3, 3) matrices and (tries, pairs, 2) focals."""
    diagonals = np.stack([focals, focals, np.ones_like(focals)], axis=-1)
    essentials = diagonals[:, :, 1, :, None] * fundamentals * diagonals[:, :, 0, None, :]
    larger, smaller, _ = np.linalg.svd(essentials, compute_uv=False).transpose(2, 0, 1)
    return np.asarray(np.log1p(((1 - smaller / larger) / loss_scale) ** 2))
