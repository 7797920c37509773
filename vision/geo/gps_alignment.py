"""Aligns upright camera centres with their GPS fixes, and estimates the fixes' accuracy.

The fit is iteratively reweighted with Tukey's biweight. A deviation is a standard deviation.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from slackwater.vision.arrays import Floats, Mask
from slackwater.vision.geometry.rotations import nearest_rotation
from slackwater.vision.geometry.similarity import Similarity

_DEVIATION_PER_MEDIAN = 1.4826  # for the absolute values of normally distributed errors


@dataclass(frozen=True, kw_only=True)
class GpsAlignmentOptions:
    min_fixes: int = 3
    """Two fixes always fit, so a third is needed to check them."""
    default_deviation_m: float = 5.0
    """The accuracy assumed for a receiver that states none."""
    upright_deviation_deg: float = 3.0
    """The accuracy of the vertical that was estimated from the poses: a prior on the tilt."""
    independent_fixes: int = 10
    """At most this many fixes count as independent, since a receiver's error drifts slowly.

    That limits their weight against the prior on the tilt.
    """
    outlier_deviations: float = 5.0
    """A fix whose residual exceeds this many deviations is an outlier."""
    max_initial_distance: float = 4.0
    """The first fit omits fixes beyond this multiple of the median distance from their median."""
    min_spread_deviations: float = 2.0
    """If the cameras spread less than this many deviations, the fixes give no scale or heading."""
    max_iterations: int = 30
    tolerance_deviations: float = 0.02
    """The fit has converged when no camera moves by this many deviations."""


class GpsAlignment(NamedTuple):
    enu_from_model: Similarity
    deviations: Floats
    """(n, 3) metres for each fix; infinite for an outlier and for an unknown altitude."""


def align_to_gps(
    centres: Floats,
    fixes: Floats,
    has_altitude: Mask,
    accuracy: Floats,
    options: GpsAlignmentOptions,
) -> GpsAlignment | None:
    """Returns None if the fixes cannot place the cameras.

    centres   (n, 3), with z roughly up, which decides any tilt that the fixes leave open
    fixes     (n, 3), metres east, north and up
    accuracy  (n,), metres as the receiver states them, or 0
    """
    distance = np.linalg.norm((fixes - np.median(fixes, axis=0))[:, :2], axis=1)
    weights = np.where(distance <= options.max_initial_distance * np.median(distance), 1.0, 0.0)
    known = np.column_stack([np.ones((len(fixes), 2), bool), has_altitude])
    expected = float(np.median(accuracy)) or options.default_deviation_m
    horizontal, targets, aligned = expected, np.where(known, fixes, 0), centres
    for _ in range(options.max_iterations):
        inliers = weights > 0
        if inliers.sum() < options.min_fixes or not np.ptp(fixes[inliers, :2], 0).any():
            return None
        transform = _fit(centres, targets, weights, horizontal, options)
        previous, aligned = aligned, transform(centres)
        residuals = np.where(known, fixes - aligned, 0)
        horizontal = _estimate_deviation(residuals[:, :2], expected, options)
        vertical = _estimate_deviation(residuals[has_altitude, 2:], expected, options)
        deviations = np.maximum([horizontal, horizontal, vertical], accuracy[:, None] / 2)
        # Squared residuals, scaled so that an outlier has 1 or more.
        scaled = np.square(residuals / deviations / options.outlier_deviations)
        weights = np.square(
            (1 - scaled[:, :2].sum(axis=1)).clip(min=0) * horizontal / deviations[:, 0]
        )
        # `targets` are the positions that the cameras are fitted to. The fit weighs all axes alike,
        # so a less accurate altitude is given less weight by moving its target towards the camera.
        altitude_weight = np.where(scaled[:, 2] < 1, min(1, horizontal / vertical) ** 2, 0)
        targets = np.column_stack([fixes[:, :2], aligned[:, 2] + altitude_weight * residuals[:, 2]])
        if np.abs(aligned - previous).max() < options.tolerance_deviations * horizontal:
            break

    inliers = weights > 0
    if inliers.sum() < options.min_fixes:
        return None
    if np.linalg.norm(aligned[inliers].std(axis=0)) < options.min_spread_deviations * horizontal:
        return None
    usable = known & inliers[:, None] & (scaled < 1)
    return GpsAlignment(transform, np.where(usable, deviations, np.inf))


def _fit(
    centres: Floats,
    targets: Floats,
    weights: Floats,
    deviation: float,
    options: GpsAlignmentOptions,
) -> Similarity:
    """Fits a similarity from centres to targets, with a prior that z stays up."""
    scale = Similarity.fit(np.eye(3), centres, targets, weights).scale
    source, target = (each - np.average(each, 0, weights) for each in (scale * centres, targets))
    independent_share = min(1, options.independent_fixes / weights.sum())
    covariance = (target.T * weights) @ source / deviation**2 * independent_share
    covariance[2, 2] += np.radians(options.upright_deviation_deg) ** -2
    return Similarity.fit(nearest_rotation(covariance), centres, targets, weights)


def _estimate_deviation(residuals: Floats, expected: float, options: GpsAlignmentOptions) -> float:
    """Estimates the deviation along one axis from (n, k) residuals.

    The fit absorbs about two fixes' worth of error, and a few fixes may fit well by chance. So
    the expected deviation counts too, and counts more the fewer fixes there are.
    """
    count = len(residuals)
    prior_weight = options.min_fixes / max(count, options.min_fixes)
    measured = _DEVIATION_PER_MEDIAN * np.median(np.abs(residuals)) if count else 0
    return float(np.sqrt((count * measured**2 + prior_weight * expected**2) / max(count - 1, 1)))
