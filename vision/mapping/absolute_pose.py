"""Estimates a photo's pose from the 3D points that it sees, by PnP with RANSAC."""

from typing import NamedTuple

import cv2
import numpy as np

from slackwater.vision.arrays import Floats
from slackwater.vision.cameras.camera_arrays import ZOOM
from slackwater.vision.mapping.options import AbsolutePoseOptions
from slackwater.vision.mapping.reconstruction import Reconstruction
from slackwater.vision.two_view.degenerate import result_or_none
from slackwater.vision.two_view.ransac import usac_settings
from slackwater.vision.two_view.verification import evenly_spaced

_REFINEMENTS = 2  # the second refinement uses the inliers that the first one found


class AbsolutePose(NamedTuple):
    rotation: Floats
    centre: Floats
    inliers: int
    zoom: float = 1.0
    """The factor by which the photo's focal length must be multiplied for this pose to fit."""


def estimate_absolute_pose(
    model: Reconstruction, photo: int, options: AbsolutePoseOptions, seed: int, *, may_zoom: bool
) -> AbsolutePose | None:
    """Returns None if too few points fit.

    With `may_zoom`, other focal lengths are tried too if the pose fits poorly.
    """
    rows = model.observations_of(photo)
    rows = rows[model.track_length[model.track[rows]] > 0]
    rows = rows[evenly_spaced(len(rows), options.max_correspondences)]
    cameras = model.cameras
    points, focal = model.points[model.track[rows]], float(cameras.focal_of(photo))
    xy = model.rays[rows] * focal
    best = _solve_pnp(points, xy, focal, options, seed)

    fits_well = best.inliers / len(rows) >= options.skip_zoom_inlier_share
    if may_zoom and not fits_well and cameras.is_estimated[cameras.of_photo[photo], ZOOM]:
        enough = max(options.min_zoomed_inliers, options.min_zoomed_inlier_share * len(rows))
        for zoom in np.geomspace(*options.zoom_search).tolist():
            pose = _solve_pnp(points, xy, focal * zoom, options, seed)
            if pose.inliers >= enough and pose.inliers > best.inliers:
                best = pose._replace(zoom=zoom)
    if best.inliers < max(options.min_inliers, options.min_inlier_share * len(rows)):
        return None
    return best


def _solve_pnp(
    points: Floats, xy: Floats, focal: float, options: AbsolutePoseOptions, seed: int
) -> AbsolutePose:
    """Solves for (n, 3) points, seen at (n, 2) undistorted pixels from the principal point."""
    # USAC works in single precision, so the points are centred and scaled.
    middle = np.median(points, axis=0)
    size = float(np.median(np.linalg.norm(points - middle, axis=1))) or 1.0
    points, matrix = (points - middle) / size, np.diag([focal, focal, 1.0])
    settings = usac_settings(
        max_error=options.max_error_px, min_share=options.min_inlier_share, sample_size=3, seed=seed
    )
    # The pose is refined below, on the true reprojection errors.
    settings.loMethod, settings.final_polisher = cv2.LOCAL_OPTIM_NULL, cv2.NONE_POLISHER
    solution = result_or_none(cv2.solvePnPRansac, points, xy, matrix.copy(), None, params=settings)
    if solution is None or not solution[0]:
        return AbsolutePose(np.eye(3), middle, 0)
    _, _, rotation_vector, translation, _ = solution
    for refinements in range(_REFINEMENTS + 1):
        rotation = np.asarray(cv2.Rodrigues(rotation_vector)[0], np.float64)
        in_camera = points @ rotation.T + translation.ravel()
        with np.errstate(divide="ignore", invalid="ignore"):
            errors = np.linalg.norm(focal * in_camera[:, :2] / in_camera[:, 2:] - xy, axis=1)
        inliers = (errors < options.max_error_px) & (in_camera[:, 2] > 0)
        if refinements == _REFINEMENTS or inliers.sum() < options.min_inliers // 2:
            break
        rotation_vector, translation = cv2.solvePnPRefineLM(
            points[inliers], xy[inliers], matrix, None, rotation_vector, translation
        )
    centre = middle - size * rotation.T @ translation.ravel()
    return AbsolutePose(rotation, centre, int(inliers.sum()))
