"""How the second camera of a pair stands to the first, and how well that fixes depth."""

from typing import NamedTuple

import cv2
import numpy as np

from slackwater.vision.arrays import Floats
from slackwater.vision.cameras.lenses import Lenses
from slackwater.vision.geometry.rotations import directions, nearest_rotation
from slackwater.vision.mapping.view_graph import Pair

MAX_ERROR_PX = 1.5
MIN_SHARE_IN_FRONT = 0.9  # of the best pose's matches, for another pose to stay in question
MIN_PARALLAX_PX = 1.5  # what a turn alone must leave unexplained
# A turn looks like a step if the focal length is off, so a range of them is tried.
STATED_FOCAL_RANGE = np.geomspace(0.8, 1.25, 15)
GUESSED_FOCAL_RANGE = np.geomspace(0.35, 2.5, 60)


class RelativePose(NamedTuple):
    rotation: Floats
    centre: Floats
    """Of the second camera, one unit from the first, in the first one's frame."""
    in_front: int
    """Matches of the sample whose point is in front of both."""
    angle_deg: float
    """The median, at those points."""


def relative_poses(pair: Pair, lenses: Lenses) -> list[RelativePose]:
    """None if the camera only turned; two if the scene is a plane that allows both."""
    first, second = (
        lenses.rays(photo, pair.sample[:, side]) for side, photo in enumerate(pair[:2])
    )
    focal = float(lenses.focal(pair.second))
    stated = lenses.stated[lenses.of_photo[pair.second]]
    if (
        _parallax(first, second, STATED_FOCAL_RANGE if stated else GUESSED_FOCAL_RANGE) * focal
        < MIN_PARALLAX_PX
    ):
        return []
    motions = _from_plane(first, second) if pair.flat else _from_essential(first, second, focal)
    poses = [_judged(rotation, shift.ravel(), first, second) for rotation, shift in motions]
    most = max((pose.in_front for pose in poses), default=0)
    poses = [pose for pose in poses if pose.in_front >= max(1, MIN_SHARE_IN_FRONT * most)]
    return sorted(poses, key=lambda pose: -pose.in_front)[:2]


def _parallax(first: Floats, second: Floats, zooms: Floats) -> float:
    """What the best turn leaves unexplained on the plane z = 1, in the upper third of matches."""
    one, other = (directions(rays / zooms[:, None, None]) for rays in (first, second))
    misses = np.linalg.norm(one @ nearest_rotation(one.mT @ other) - other, axis=2)
    return float((np.quantile(misses, 2 / 3, axis=1) * zooms).min())


def _from_plane(first: Floats, second: Floats) -> list[tuple[Floats, Floats]]:
    homography, _ = cv2.findHomography(first, second, cv2.LMEDS)
    if homography is None:
        return []
    _, rotations, shifts, _ = cv2.decomposeHomographyMat(homography, np.eye(3))
    return [
        (np.asarray(r, float), np.asarray(t, float)) for r, t in zip(rotations, shifts, strict=True)
    ]


def _from_essential(first: Floats, second: Floats, focal: float) -> list[tuple[Floats, Floats]]:
    essential, _ = cv2.findEssentialMat(
        first, second, np.eye(3), cv2.RANSAC, 0.999, MAX_ERROR_PX / focal, 200
    )
    if essential is None:
        return []
    one, other, shift = (np.asarray(m, float) for m in cv2.decomposeEssentialMat(essential[:3]))
    return [(rotation, sign * shift) for rotation in (one, other) for sign in (1, -1)]


def _judged(rotation: Floats, shift: Floats, first: Floats, second: Floats) -> RelativePose:
    centre = -rotation.T @ shift / max(float(np.linalg.norm(shift)), 1e-30)
    one, other = directions(first), directions(second) @ rotation
    cosine, along_one, along_other = (one * other).sum(axis=1), one @ centre, other @ centre
    in_front = (along_one > cosine * along_other) & (cosine * along_one > along_other)
    angles = np.degrees(np.arccos(cosine[in_front].clip(-1, 1)))
    return RelativePose(
        rotation, centre, len(angles), float(np.median(angles)) if len(angles) else 0
    )
