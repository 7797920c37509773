"""The verified pairs of photos: which photos they connect, and which of them a model explains."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from slackwater.vision.arrays import Floats, Mask
from slackwater.vision.geometry.rotations import directions
from slackwater.vision.mapping.reconstruction import Bundle

MAX_EPIPOLAR_ERROR_PX = 2.0
PROBES = 32  # of a pair's matches; most of them fit a right model, and few a wrong one


class Pair(NamedTuple):
    first: int
    second: int
    inliers: int
    flat: bool
    sample: Floats
    """(n, 2, 2), some matches' positions in both photos."""
    matrix: Floats
    """From the first photo to the second: a homography if `flat`, else a fundamental matrix."""


def components(pairs: Sequence[Pair], photos: int) -> list[Mask]:
    """The groups of two or more photos that overlap, largest first."""
    label = np.arange(photos)
    for pair in pairs:
        if label[pair.first] != label[pair.second]:
            label[label == label[pair.second]] = label[pair.first]
    groups = [label == each for each in np.flatnonzero(np.bincount(label, minlength=1) > 1)]
    return sorted(groups, key=lambda group: -group.sum())


def agreement(bundle: Bundle, pairs: Sequence[Pair]) -> tuple[Floats, Floats]:
    """For each photo, its matches with registered photos: those in pairs that fit, and all."""
    fitting, total = np.zeros((2, len(bundle.registered)))
    pairs = [p for p in pairs if bundle.registered[p.first] and bundle.registered[p.second]]
    if not pairs:
        return fitting, total
    photos = np.array([(pair.first, pair.second) for pair in pairs])
    spread = np.arange(PROBES)
    xy = np.array([pair.sample[spread * len(pair.sample) // PROBES] for pair in pairs])
    seen_in = np.broadcast_to(photos[:, None], xy.shape[:3]).ravel()
    rays = directions(bundle.lenses.rays(seen_in, xy.reshape(-1, 2)).reshape(xy.shape))
    one, other = (rays[:, :, side] @ bundle.rotations[photos[:, side]] for side in (0, 1))

    baseline = (bundle.centres[photos[:, 1]] - bundle.centres[photos[:, 0]])[:, None]
    normal, other_normal = np.cross(baseline, one), np.cross(baseline, other)
    slope = np.sqrt((normal**2).sum(axis=2) + (other_normal**2).sum(axis=2)).clip(min=1e-30)
    focal = bundle.lenses.focal(photos).mean(axis=1)[:, None]
    errors = focal * np.abs((normal * other).sum(axis=2)) / slope
    fits = np.median(errors, axis=1) < MAX_EPIPOLAR_ERROR_PX

    inliers = np.array([pair.inliers for pair in pairs])
    np.add.at(total, photos, inliers[:, None])
    np.add.at(fitting, photos, (inliers * fits)[:, None])
    return fitting, total
