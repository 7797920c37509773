"""Incremental mapping: from a well-chosen pair, one photo at a time."""

from collections.abc import Iterator, Sequence

import numpy as np

from slackwater.vision.arrays import Mask
from slackwater.vision.mapping.bundle_adjustment import Adjustment, Freedom
from slackwater.vision.mapping.reconstruction import Bundle
from slackwater.vision.mapping.resection import MIN_INLIERS, resect
from slackwater.vision.mapping.selection import strongest_tracks
from slackwater.vision.mapping.triangulation import triangulate
from slackwater.vision.mapping.view_graph import Pair
from slackwater.vision.two_view.relative_pose import RelativePose, relative_poses

ENOUGH_ANGLE_DEG = 8.0  # a wider baseline adds nothing to a start
MIN_START_ANGLE_DEG = 1.0
GOOD_ENOUGH_START = 0.7  # of the best score that an unjudged pair could have
MAX_STARTS_JUDGED = 300
JUDGING_PHOTOS = 4  # enough to tell which of a plane's two poses is the real one

GROWTH_BETWEEN_ADJUSTMENTS = 1.35
GROWTH_BETWEEN_TRIES = 1.2  # of the points that a photo sees, once it has failed
PHOTOS_BETWEEN_LOCAL_ADJUSTMENTS = 6
TRACKS_PER_PHOTO = 100
ITERATIONS = 5
EARLY_PHOTOS, EARLY_ITERATIONS = 5, 20  # a guessed focal length may have far to go
SCALE_PX = 1.0
GROWING = Freedom(focal=0.05, k1=0.1)
# A missing radial term bends a model more the larger it gets, and by now the photos can tell it.
GROWN, GROWN_PHOTOS = Freedom(focal=0.05, k1=0.1, k2=0.1), 20


def starts(blank: Bundle, pairs: Sequence[Pair], eligible: Mask, seed: int) -> Iterator[Bundle]:
    """Small models to grow from, the most promising first. No two share a starting photo."""
    waiting = [pair for pair in pairs if eligible[pair.first] and eligible[pair.second]]
    waiting = sorted(waiting, key=lambda pair: -pair.inliers)[:MAX_STARTS_JUDGED][::-1]
    judged: list[tuple[float, Pair, list[RelativePose]]] = []
    taken: set[int] = set()
    while waiting or judged:
        judged.sort(key=lambda each: each[0])
        hope = GOOD_ENOUGH_START * ENOUGH_ANGLE_DEG * waiting[-1].inliers if waiting else 0
        if waiting and (not judged or hope > judged[-1][0]):
            pair = waiting.pop()
            poses = relative_poses(pair, blank.lenses)
            angles = [pose.angle_deg for pose in poses]
            if poses and max(angles) >= MIN_START_ANGLE_DEG:
                # A small step ahead passes for a plane, whose false pose has the wider angle.
                angle = min(*angles, ENOUGH_ANGLE_DEG)
                share = poses[0].in_front / len(pair.sample)
                judged.append((pair.inliers * share * angle, pair, poses))
            continue
        _, pair, poses = judged.pop()
        if taken.isdisjoint(pair[:2]):
            taken.update(pair[:2])
            yield _best_start(blank, pair, poses, eligible, seed)


def grow(bundle: Bundle, eligible: Mask, seed: int, until: int | None = None) -> None:
    """Registers every eligible photo that it can, or stops when `until` are."""
    adjusted = count = int(bundle.registered.sum())
    failed_with = np.zeros(len(eligible))
    recent: list[int] = []
    while count != until:
        hopeful = eligible & ~bundle.registered & (bundle.visible >= MIN_INLIERS)
        hopeful &= bundle.visible > GROWTH_BETWEEN_TRIES * failed_with
        photo = int(np.argmax(bundle.visible * hopeful))
        if hopeful[photo]:
            if not resect(bundle, photo, seed):
                failed_with[photo] = bundle.visible[photo]
                continue
            triangulate(bundle, bundle.track[bundle.seen_by(photo)])
            count, recent = count + 1, [*recent, photo]
        elif count == adjusted or not (eligible & ~bundle.registered).any():
            return
        if count >= GROWTH_BETWEEN_ADJUSTMENTS * adjusted or not hopeful[photo]:
            freedom = GROWING if count < GROWN_PHOTOS else GROWN
            adjust(bundle, freedom, EARLY_ITERATIONS if count <= EARLY_PHOTOS else ITERATIONS)
            adjusted, recent, failed_with[:] = count, [], 0
        elif len(recent) >= PHOTOS_BETWEEN_LOCAL_ADJUSTMENTS:
            adjust_around(bundle, recent)
            recent = []


def adjust(bundle: Bundle, freedom: Freedom, iterations: int = ITERATIONS) -> None:
    tracks = strongest_tracks(bundle, TRACKS_PER_PHOTO)
    Adjustment(bundle, tracks, SCALE_PX, freedom).run(iterations)
    triangulate(bundle)


def adjust_around(bundle: Bundle, photos: list[int]) -> None:
    """Moves only these photos, and the points that they see."""
    moving = np.isin(np.arange(len(bundle.registered)), photos)
    tracks = strongest_tracks(bundle, TRACKS_PER_PHOTO, np.array(photos))
    Adjustment(bundle, tracks, SCALE_PX, moving=moving).run(ITERATIONS // 2)
    triangulate(
        bundle, np.unique(bundle.track[np.concatenate([bundle.seen_by(p) for p in photos])])
    )


def _best_start(
    blank: Bundle, pair: Pair, poses: list[RelativePose], eligible: Mask, seed: int
) -> Bundle:
    bundles = []
    for pose in poses:
        bundles.append(bundle := blank.copy())
        bundle.place(pair.first, np.eye(3), np.zeros(3))
        bundle.place(pair.second, pose.rotation, pose.centre)
        triangulate(bundle, bundle.track[bundle.seen_by(pair.first)])
        adjust(bundle, Freedom())
        if len(poses) > 1:
            grow(bundle, eligible, seed, until=JUDGING_PHOTOS)
    return max(bundles, key=_fit_of_all_tracks) if len(bundles) > 1 else bundles[0]


def _fit_of_all_tracks(bundle: Bundle) -> float:
    """With the narrow ones too, or the pose that feigns the wider angles would have more."""
    other = bundle.copy()
    triangulate(other, min_angle_deg=0)
    return close_observations(other)


def close_observations(bundle: Bundle) -> float:
    """How many observations the model explains, each counted by how closely."""
    errors = Adjustment(bundle, np.flatnonzero(bundle.length), SCALE_PX).errors
    return float((1 / (1 + (2 * errors / SCALE_PX) ** 2)).sum())
