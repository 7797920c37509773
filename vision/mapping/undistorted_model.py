"""Converts a sparse model to the pinhole cameras of its undistorted, upright images."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TypeVar

import numpy as np

from slackwater.vision.cameras.undistortion import (
    clamped_rays,
    undistorted_camera,
    upright_from_camera,
)
from slackwater.vision.mapping.sparse_model import SparseModel

M = TypeVar("M", bound=SparseModel)


def undistort_model(model: M, turns: Sequence[int], max_side: int) -> M:
    """Returns the model with pinhole cameras, whose images are at most `max_side` pixels long.

    Undistortion crops the images, so points that remain in fewer than two are dropped. `turns` has
    the anticlockwise quarter turns that make each photo upright.
    """
    camera_and_turn = list(zip(model.camera_of_photo.tolist(), turns, strict=True))
    numbers = {each: number for number, each in enumerate(dict.fromkeys(camera_and_turn))}
    pinholes = [undistorted_camera(model.cameras[index], turn, max_side) for index, turn in numbers]
    camera_of_photo = np.array([numbers[each] for each in camera_and_turn], np.int32)
    poses = np.array([upright_from_camera(turn) for turn in turns]) @ model.camera_from_world

    xy, error_px = np.empty_like(model.xy), np.empty_like(model.error_px)
    kept = np.empty(len(xy), np.bool_)
    by_photo = np.argsort(model.photo_index, kind="stable")
    for photo, rows in enumerate(np.split(by_photo, np.cumsum(model.by_photo()[0])[:-1])):
        (camera, turn), pinhole = camera_and_turn[photo], pinholes[camera_of_photo[photo]]
        focal, centre = pinhole.focal_lengths[0], pinhole.principal_point
        rays = clamped_rays(model.cameras[camera], model.xy[rows])
        rays = rays @ upright_from_camera(turn)[:2, :2].T
        rotation, translation = poses[photo, :, :3], poses[photo, :, 3]
        in_camera = model.points[model.point_index[rows]] @ rotation.T + translation
        xy[rows] = focal * rays + centre
        error_px[rows] = focal * np.linalg.norm(in_camera[:, :2] / in_camera[:, 2:] - rays, axis=1)
        kept[rows] = (np.abs(focal * rays) < centre).all(axis=1)

    kept_points = np.bincount(model.point_index[kept], minlength=len(model.points)) >= 2
    kept &= kept_points[model.point_index]
    return replace(
        model,
        cameras=pinholes,
        camera_of_photo=camera_of_photo,
        camera_from_world=poses,
        points=model.points[kept_points],
        colours=model.colours[kept_points],
        point_index=(np.cumsum(kept_points, dtype=np.int32) - 1)[model.point_index[kept]],
        photo_index=model.photo_index[kept],
        xy=xy[kept],
        error_px=error_px[kept],
    )
