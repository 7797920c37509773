"""Places one more photo from the points that it sees."""

from typing import NamedTuple

import cv2
import numpy as np

from slackwater.vision.arrays import Floats, Mask
from slackwater.vision.cameras.lenses import FOCAL
from slackwater.vision.mapping.reconstruction import Bundle
from slackwater.vision.two_view.ransac import usac
from slackwater.vision.two_view.verification import evenly

MAX_ERROR_PX = 4.0
MIN_INLIERS = 12
MIN_INLIER_SHARE = 0.25
MAX_PROBES = 150
SURE_SHARE = 0.8  # with so many inliers, no other focal length is tried for a new camera
# With a free focal length, a few points on a small object also fit its mirror image.
MIN_ZOOMED_INLIERS, MIN_ZOOMED_SHARE = 30, 0.5
ZOOMS = np.geomspace(0.35, 2.8, 13)


class _Pose(NamedTuple):
    rotation: Floats
    centre: Floats
    inliers: Mask


def resect(bundle: Bundle, photo: int, seed: int) -> bool:
    rows = bundle.seen_by(photo)
    rows = rows[bundle.length[bundle.track[rows]] > 0]
    rows = rows[evenly(len(rows), MAX_PROBES)]
    points, focal = bundle.points[bundle.track[rows]], float(bundle.lenses.focal(photo))
    xy = bundle.rays[rows] * focal
    pose, zoom = _pose(points, xy, focal, seed), 1.0

    lenses, camera = bundle.lenses, bundle.lenses.of_photo[photo]
    is_new = not lenses.values_given and camera not in lenses.of_photo[bundle.registered]
    if is_new and pose.inliers.mean() < SURE_SHARE:
        tried = [(_pose(points, xy, focal * z, seed), float(z)) for z in ZOOMS]
        enough = max(MIN_ZOOMED_INLIERS, MIN_ZOOMED_SHARE * len(rows))
        tried = [each for each in tried if each[0].inliers.sum() >= enough]
        pose, zoom = max([(pose, zoom), *tried], key=lambda each: each[0].inliers.sum())
    if pose.inliers.sum() < max(MIN_INLIERS, MIN_INLIER_SHARE * len(rows)):
        return False
    if zoom != 1:
        lenses.values[camera, FOCAL] *= zoom
        bundle.refresh_rays()
    bundle.place(photo, pose.rotation, pose.centre)
    return True


def _pose(points: Floats, xy: Floats, focal: float, seed: int) -> _Pose:
    # USAC works in single precision, so it gets points around the origin.
    middle = np.median(points, axis=0)
    size = float(np.median(np.linalg.norm(points - middle, axis=1))) or 1.0
    near, matrix = (points - middle) / size, np.diag([focal, focal, 1.0])
    settings = usac(max_error=MAX_ERROR_PX, min_share=MIN_INLIER_SHARE, sample_size=3, seed=seed)
    # The pose is refined below, on the true errors.
    settings.loMethod, settings.final_polisher = cv2.LOCAL_OPTIM_NULL, cv2.NONE_POLISHER
    found, _, turn, shift, _ = cv2.solvePnPRansac(near, xy, matrix.copy(), None, params=settings)
    pose = _Pose(np.eye(3), middle, np.zeros(len(xy), np.bool_))
    for refining in (True, True, False) if found else ():
        rotation = np.asarray(cv2.Rodrigues(turn)[0], np.float64)
        seen = near @ rotation.T + shift.ravel()
        with np.errstate(divide="ignore", invalid="ignore"):
            errors = np.linalg.norm(focal * seen[:, :2] / seen[:, 2:] - xy, axis=1)
        inliers = (errors < MAX_ERROR_PX) & (seen[:, 2] > 0)
        pose = _Pose(rotation, middle - size * rotation.T @ shift.ravel(), inliers)
        if not refining or inliers.sum() < MIN_INLIERS // 2:
            break
        turn, shift = cv2.solvePnPRefineLM(near[inliers], xy[inliers], matrix, None, turn, shift)
    return pose
