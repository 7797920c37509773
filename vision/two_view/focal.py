"""Focal lengths that EXIF does not give, from fundamental matrices.

With the right ones, an essential matrix has two equal singular values (Mendonça and Cipolla 1999).
"""

from collections.abc import Iterator, Sequence

import numpy as np

from slackwater.vision.arrays import Floats, Mask
from slackwater.vision.cameras.lenses import FOCAL, Lenses
from slackwater.vision.mapping.view_graph import Pair

SIDES = np.geomspace(0.3, 5, 60)  # focal lengths that are tried, in lengths of the longer side
USUAL_SIDES = 1.0
OTHER_SIDES = 1.0, 2.0, 0.5
FORGIVEN_RATIO = 1.4  # from a guess that is off by less, adjusting finds the way
MAX_PAIRS = 100
INEQUALITY_SCALE = 0.01  # beyond this, a pair has merely a poor matrix, or a wrong one
# Where the pairs cannot tell, as when the camera only slid sideways, the usual value wins.
PULL_TO_USUAL = 0.2


def guess_focals(lenses: Lenses, pairs: Sequence[Pair]) -> None:
    """First finds one angle of view for all unstated cameras, then each one's own."""
    unknown = np.flatnonzero(~lenses.stated)
    pairs = sorted((pair for pair in pairs if not pair.flat), key=lambda pair: -pair.inliers)
    cameras = lenses.of_photo[np.array([pair[:2] for pair in pairs], np.intp).reshape(-1, 2)]
    matrices = np.array([pair.matrix for pair in pairs]).reshape(-1, 3, 3)

    def best_sides(varied: Mask, usual: float) -> float:
        chosen = np.flatnonzero(varied.any(axis=1))[:MAX_PAIRS]
        if not len(chosen):
            return usual
        tried = SIDES[:, None, None] * lenses.side[cameras[chosen]]
        focals = np.where(varied[chosen], tried, lenses.values[cameras[chosen], FOCAL])
        cost = _inequality(matrices[chosen], focals).mean(axis=1)
        return float(SIDES[np.argmin(cost + PULL_TO_USUAL * np.log(SIDES / usual) ** 2)])

    common = best_sides(~lenses.stated[cameras], USUAL_SIDES)
    lenses.values[unknown, FOCAL] = common * lenses.side[unknown]
    for camera in [*unknown, *unknown] if len(unknown) > 1 else ():
        lenses.values[camera, FOCAL] = best_sides(cameras == camera, common) * lenses.side[camera]
    lenses.expected_focal[unknown] = lenses.values[unknown, FOCAL]


def other_guesses(lenses: Lenses, scene: Mask) -> Iterator[Lenses]:
    """For unstated cameras, since no pair on a turntable says anything of the focal length."""
    guessed = ~lenses.stated
    own = lenses.of_photo[scene & guessed[lenses.of_photo]]
    for sides in OTHER_SIDES if len(own) else ():
        ratio = np.median(lenses.values[own, FOCAL] / lenses.side[own]) / sides
        if max(ratio, 1 / ratio) > FORGIVEN_RATIO:
            other = lenses.copy()
            other.expected_focal[guessed] = sides * lenses.side[guessed]
            other.values[guessed, FOCAL] = other.expected_focal[guessed]
            yield other


def doubted_lenses(lenses: Lenses, pairs: Sequence[Pair], scene: Mask) -> Iterator[Lenses]:
    """For when these fail: as if EXIF were wrong, then as if each photo had a zoom of its own."""
    if lenses.values_given:
        return
    stated = lenses.stated[lenses.of_photo]
    choices = [lenses.copy()] if stated[scene].any() else []
    if not stated[scene].all():
        choices.append(lenses.regrouped(np.where(stated, lenses.of_photo, ~np.arange(len(scene)))))
    for choice in choices:
        choice.stated[:] = False
        guess_focals(choice, pairs)
        yield choice


def _inequality(fundamentals: Floats, focals: Floats) -> Floats:
    """(tries, pairs), from (pairs, 3, 3) matrices and (tries, pairs, 2) focal lengths."""
    diagonals = np.stack([focals, focals, np.ones_like(focals)], axis=-1)
    essentials = diagonals[:, :, 1, :, None] * fundamentals * diagonals[:, :, 0, None, :]
    larger, smaller, _ = np.linalg.svd(essentials, compute_uv=False).transpose(2, 0, 1)
    return np.asarray(np.log1p(((1 - smaller / larger) / INEQUALITY_SCALE) ** 2))
