"""Estimates the pose of a pair's second camera relative to the first, and their parallax."""

from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

from slackwater.vision.arrays import Floats
from slackwater.vision.cameras.camera_arrays import Cameras
from slackwater.vision.geometry.rotations import bearing_vectors, nearest_rotation
from slackwater.vision.two_view.degenerate import matrix_or_none
from slackwater.vision.two_view.photo_pair import PhotoPair

_Motion = tuple[Floats, Floats]
"""A rotation and a translation, from the first camera's coordinate frame to the second's."""


@dataclass(frozen=True, kw_only=True)
class RelativePoseOptions:
    max_sampson_error_px: float = 1.5
    """RANSAC's inlier threshold for the essential matrix."""
    confidence: float = 0.999
    max_iterations: int = 200
    """RANSAC needs few iterations, since the matches are already verified."""
    min_share_in_front: float = 0.9
    """A second pose is kept if it has this share of the best pose's `points_in_front`."""
    min_parallax_px: float = 1.5
    """If a pure rotation fits the matches to within this error, the pair has no baseline."""
    trusted_zoom_search: tuple[float, float, int] = (0.8, 1.25, 15)
    """The least and greatest factor on the focal length in that test, and the number of steps.

    A range is tried because a rotation looks like a translation if the focal length is wrong.
    """
    guessed_zoom_search: tuple[float, float, int] = (0.35, 2.5, 60)
    """The wider range for a focal length that is only a guess."""


class RelativePose(NamedTuple):
    rotation: Floats
    centre: Floats
    """The second camera's centre in the first one's coordinate frame, one unit away."""
    points_in_front: int
    """The number of sampled matches that triangulate in front of both cameras."""
    angle_deg: float
    """The median triangulation angle of those points."""


def estimate_relative_poses(
    pair: PhotoPair, cameras: Cameras, options: RelativePoseOptions
) -> list[RelativePose]:
    """Returns no pose if the camera only rotated, and two if a planar scene allows both."""
    first = cameras.rays(pair.first, pair.sample[:, 0])
    second = cameras.rays(pair.second, pair.sample[:, 1])
    focal = float(cameras.focal_of(pair.second))
    if cameras.focal_is_trusted[cameras.of_photo[pair.second]]:
        zooms = np.geomspace(*options.trusted_zoom_search)
    else:
        zooms = np.geomspace(*options.guessed_zoom_search)
    if parallax(first, second, zooms) * focal < options.min_parallax_px:
        return []
    if pair.is_planar:
        motions = _motions_from_homography(first, second)
    else:
        motions = _motions_from_essential(first, second, focal, options)
    poses = [_scored_pose(motion, first, second) for motion in motions]
    most = max((pose.points_in_front for pose in poses), default=0)
    enough = max(1, options.min_share_in_front * most)
    poses = [pose for pose in poses if pose.points_in_front >= enough]
    return sorted(poses, key=lambda pose: -pose.points_in_front)[:2]


def parallax(first: Floats, second: Floats, zooms: Floats) -> float:
    """Returns the parallax on the plane z = 1: what a pure rotation leaves unexplained.

    That is the residual that a third of the matches exceed, under the best rotation and the best of
    `zooms`, which are factors on the focal length.
    """
    one, other = (bearing_vectors(rays / zooms[:, None, None]) for rays in (first, second))
    residuals = np.linalg.norm(one @ nearest_rotation(one.mT @ other) - other, axis=2)
    return float((np.quantile(residuals, 2 / 3, axis=1) * zooms).min())


def _motions_from_homography(first: Floats, second: Floats) -> list[_Motion]:
    homography = matrix_or_none(cv2.findHomography, first, second, cv2.LMEDS)
    if homography is None:
        return []
    _, rotations, translations, _ = cv2.decomposeHomographyMat(homography, np.eye(3))
    return [
        (np.asarray(rotation, float), np.asarray(translation, float))
        for rotation, translation in zip(rotations, translations, strict=True)
        if np.isfinite(rotation).all() and np.isfinite(translation).all()
    ]


def _motions_from_essential(
    first: Floats, second: Floats, focal: float, options: RelativePoseOptions
) -> list[_Motion]:
    threshold = options.max_sampson_error_px / focal
    search = cv2.RANSAC, options.confidence, threshold, options.max_iterations
    essential = matrix_or_none(cv2.findEssentialMat, first, second, np.eye(3), *search)
    if essential is None:
        return []
    *rotations, translation = (
        np.asarray(each, float) for each in cv2.decomposeEssentialMat(essential)
    )
    return [(rotation, sign * translation) for rotation in rotations for sign in (1, -1)]


def _scored_pose(motion: _Motion, first: Floats, second: Floats) -> RelativePose:
    """Applies the cheirality test to a motion, and measures its triangulation angle."""
    rotation, translation = motion[0], motion[1].ravel()
    centre = -rotation.T @ translation / max(float(np.linalg.norm(translation)), 1e-30)
    one, other = bearing_vectors(first), bearing_vectors(second) @ rotation
    cosine, along_one, along_other = (one * other).sum(axis=1), one @ centre, other @ centre
    in_front = (along_one > cosine * along_other) & (cosine * along_one > along_other)
    angles = np.degrees(np.arccos(cosine[in_front].clip(-1, 1)))
    median_angle = float(np.median(angles)) if len(angles) else 0
    return RelativePose(rotation, centre, len(angles), median_angle)
