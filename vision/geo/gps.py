"""Lays an upright model over its GPS fixes, and learns from the misfit how good they are."""

from typing import NamedTuple

import numpy as np

from slackwater.vision.arrays import Floats, Mask
from slackwater.vision.geometry.rotations import nearest_rotation
from slackwater.vision.geometry.similarity import Similarity

MIN_FIXES = 3
USUAL_DEVIATION_M = 5.0  # of a receiver that states none
UPRIGHT_DEVIATION = np.radians(3)
# A receiver's error drifts slowly, so that more fixes than this say no more about the tilt.
INDEPENDENT_FIXES = 10
WILD_DEVIATIONS = 5.0
# Of the median distance from the middle. Farther fixes count only once the others bear them out.
FAR = 4.0
# Where the cameras spread less than this many deviations, the fixes give no scale or heading.
MIN_SPREAD = 2.0
ROUNDS = 30
SETTLED = 0.02  # of the deviation
_DEVIATION_PER_MEDIAN = 1.4826


class Overlay(NamedTuple):
    earth_from_model: Similarity
    deviations: Floats
    """(n, 3) metres; infinite for a wild fix and for an unknown altitude."""


def overlay(centres: Floats, fixes: Floats, has_altitude: Mask, accuracy: Floats) -> Overlay | None:
    """None if the fixes cannot place the model.

    centres   (n, 3), with z about up. That sets whatever tilt the fixes leave open.
    fixes     (n, 3), metres east, north and up
    accuracy  (n,), as stated, or 0
    """
    distance = np.linalg.norm((fixes - np.median(fixes, axis=0))[:, :2], axis=1)
    weights = (distance <= FAR * np.median(distance)).astype(float)
    known = np.column_stack([np.ones((len(fixes), 2), bool), has_altitude])
    expected = float(np.median(accuracy)) or USUAL_DEVIATION_M
    deviation, targets, placed = np.full(3, expected), fixes * known, centres
    for _ in range(ROUNDS):
        if np.count_nonzero(weights) < MIN_FIXES or not np.ptp(fixes[weights > 0, :2], 0).any():
            return None
        fit = _fit(centres, targets, weights, deviation[0])
        earlier, placed = placed, fit(centres)
        misses = (fixes - placed) * known
        level = _deviation(misses[:, :2], expected)
        deviation = np.array([level, level, _deviation(misses[has_altitude, 2:], expected)])
        deviations = np.maximum(deviation, accuracy[:, None] / 2)
        surprise = np.square(misses / deviations / WILD_DEVIATIONS)
        weights = np.square(
            (1 - surprise[:, :2].sum(axis=1)).clip(min=0) * level / deviations[:, 0]
        )
        # The fit weighs all axes alike, so a poorer altitude is believed only in part.
        belief = min(1, level / deviation[2]) ** 2 * (surprise[:, 2] < 1)
        targets = np.column_stack([fixes[:, :2], placed[:, 2] + belief * misses[:, 2]])
        if np.abs(placed - earlier).max() < SETTLED * level:
            break

    sound = weights > 0
    if sound.sum() < MIN_FIXES or np.linalg.norm(placed[sound].std(axis=0)) < MIN_SPREAD * level:
        return None
    return Overlay(fit, np.where(known & sound[:, None] & (surprise < 1), deviations, np.inf))


def _fit(centres: Floats, targets: Floats, weights: Floats, deviation: float) -> Similarity:
    scale = Similarity.fit(np.eye(3), centres, targets, weights).scale
    one, other = (each - np.average(each, 0, weights) for each in (scale * centres, targets))
    moments = (other.T * weights) @ one / deviation**2 * min(1, INDEPENDENT_FIXES / weights.sum())
    moments[2, 2] += UPRIGHT_DEVIATION**-2
    return Similarity.fit(nearest_rotation(moments), centres, targets, weights)


def _deviation(misses: Floats, expected: float) -> float:
    """Along one axis, from (n, k) misses of which the fit has absorbed two fixes' worth."""
    count = len(misses)
    doubt = MIN_FIXES / max(count, MIN_FIXES)  # a few fixes may fit well by chance
    typical = _DEVIATION_PER_MEDIAN * np.median(np.abs(misses)) if count else 0
    return float(np.sqrt((count * typical**2 + doubt * expected**2) / max(count - 1, 1)))
