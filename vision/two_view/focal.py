"""Guesses the focal lengths that EXIF does not give, from fundamental matrices.

The right focal lengths turn a fundamental matrix into an essential matrix, which has two equal
singular values (Mendonça and Cipolla 1999).
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from slackwater.vision.arrays import Floats, Mask
from slackwater.vision.cameras.camera_arrays import CAMERA, PHOTO, ZOOM, Cameras
from slackwater.vision.cameras.projection import FOCAL, FX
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

    One focal ratio is found for all those cameras first, and then one for each. If the photos of a
    camera may differ in zoom, one is found for each photo instead.
    """
    unknown = np.flatnonzero(~cameras.focal_is_trusted)
    of_all = np.array([pair.photos for pair in pairs], np.intp).reshape(-1, 2)
    pairs = sorted((pair for pair in pairs if not pair.is_planar), key=lambda pair: -pair.inliers)
    of_pair = np.array([pair.photos for pair in pairs], np.intp).reshape(-1, 2)
    matrices = np.array([pair.matrix for pair in pairs]).reshape(-1, 3, 3)
    ratios, sides = np.geomspace(*options.ratio_search), cameras.longer_side[cameras.of_photo]
    focal = cameras.focal_of(np.arange(len(sides)))

    def fit_ratio(varied: Mask, default: float) -> float:
        """Gives the marked photos the best focal ratio, and returns it."""
        chosen = np.flatnonzero(varied[of_pair].any(axis=1))[: options.max_pairs]
        best, photos = default, of_pair[chosen]
        if len(chosen):
            focals = np.where(varied[photos], ratios[:, None, None] * sides[photos], focal[photos])
            costs = _singular_value_cost(matrices[chosen], focals, options.loss_scale)
            # Planar pairs count as pairs that say nothing, so a few odd ones do not decide alone.
            cost = costs.sum(axis=1) / min(varied[of_all].any(axis=1).sum(), options.max_pairs)
            cost += options.default_weight * np.log(ratios / default) ** 2
            best = float(ratios[np.argmin(cost)])
        focal[varied] = best * sides[varied]
        return best

    guessed = np.isin(cameras.of_photo, unknown)
    common = fit_ratio(guessed, options.default_ratio)
    group_of_photo = cameras.groups[PHOTO if cameras.widths[PHOTO, ZOOM] else CAMERA]
    if len(groups := np.unique(group_of_photo[guessed])) > 1:
        for _ in range(2):  # each group's best ratio depends on those of the others
            for group in groups:
                fit_ratio(group_of_photo == group, common)
    for camera in unknown:
        cameras.nominal[camera, FOCAL] = np.median(focal[cameras.of_photo == camera])
    zooms = np.log(focal / cameras.nominal[cameras.of_photo, FX])
    cameras.offsets[cameras.groups[PHOTO, guessed], ZOOM] = zooms[guessed]
    cameras.update_parameters()


def _singular_value_cost(fundamentals: Floats, focals: Floats, loss_scale: float) -> Floats:
    """Returns (tries, pairs) costs, for (pairs, 3, 3) matrices and (tries, pairs, 2) focals."""
    diagonals = np.stack([focals, focals, np.ones_like(focals)], axis=-1)
    essentials = diagonals[:, :, 1, :, None] * fundamentals * diagonals[:, :, 0, None, :]
    larger, smaller, _ = np.linalg.svd(essentials, compute_uv=False).transpose(2, 0, 1)
    return np.asarray(np.log1p(((1 - smaller / larger) / loss_scale) ** 2))
