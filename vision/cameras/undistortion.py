"""From a distorting camera, held any way up, to an upright pinhole whose every pixel it saw.

Pixel positions have the first pixel's centre at (0.5, 0.5). `turns` are the anticlockwise quarter
turns that make a camera's image upright.
"""

import math
from collections.abc import Sequence
from dataclasses import replace

import cv2
import numpy as np
from cv2.typing import MatLike
from numpy.typing import NDArray

from slackwater.kinds.builtin.mapping.results import Camera
from slackwater.photos.outputs.model import LoadedModel

Floats = NDArray[np.float64]

# From the axis to a corner. A pinhole stretches what lies farther out by more than five times.
MAX_ANGLE = math.radians(65)
# Of the table that inverts a lens. It errs by less than a millionth of the focal length.
TABLE_ROWS = 4096
SAMPLES_PER_EDGE = 257

_ANTICLOCKWISE = np.array([[0.0, 1, 0], [-1, 0, 0], [0, 0, 1]])
_ROUNDING_PX = 0.01


def pinhole_of(camera: Camera, turns: int, max_side: int) -> Camera:
    """The widest view about the camera's axis, with no distortion. It never enlarges."""
    along = np.linspace(0, 1, SAMPLES_PER_EDGE)
    reach = []
    for axis in (0, 1):
        edges = np.array([np.roll((end, share), axis) for end in (0, 1) for share in along])
        reach.append(np.abs(rays_of(camera, edges * (camera.width, camera.height))[:, axis]).min())
    side = min(max_side, max(camera.width, camera.height))
    focal = min(camera.parameters[0], side / 2 / float(max(reach)))
    size = [max(int(2 * focal * each + _ROUNDING_PX), 1) for each in reach]
    width, height = reversed(size) if turns % 2 else size
    return Camera("RADIAL", width, height, (focal, width / 2, height / 2, 0.0, 0.0))


def rays_of(camera: Camera, xy: Floats) -> Floats:
    """Where the rays of (n, 2) pixels meet z = 1, held within the angle that is of use."""
    focal, cx, cy, k1, k2 = camera.parameters
    angles = np.linspace(0, MAX_ANGLE, TABLE_ROWS)
    ideal = angles if camera.model == "RADIAL_FISHEYE" else np.tan(angles)
    distorted = ideal * (1 + ideal**2 * (k1 + k2 * ideal**2))
    # Far out, the polynomial may turn back.
    rising = np.logical_and.accumulate(np.diff(distorted, prepend=-1) > 0)
    offsets = (xy - (cx, cy)) / focal
    radii = np.linalg.norm(offsets, axis=1, keepdims=True).clip(min=1e-12)
    return np.asarray(offsets / radii * np.tan(np.interp(radii, distorted[rising], angles[rising])))


def undistorted(model: LoadedModel, turns: Sequence[int], max_side: int) -> LoadedModel:
    """The model as pinholes see it, less the points that fewer than two of them still see."""
    held = list(zip(model.camera_of_photo.tolist(), turns, strict=True))
    numbers = {each: number for number, each in enumerate(dict.fromkeys(held))}
    pinholes = [pinhole_of(model.cameras[camera], turn, max_side) for camera, turn in numbers]
    camera_of_photo = np.array([numbers[each] for each in held], np.int32)
    poses = np.array([_upright_from_held(turn) for turn in turns]) @ model.camera_from_world

    xy, error_px = np.empty_like(model.xy), np.empty_like(model.error_px)
    kept = np.empty(len(xy), np.bool_)
    by_photo = np.argsort(model.photo_index, kind="stable")
    for photo, rows in enumerate(np.split(by_photo, np.cumsum(model.by_photo()[0])[:-1])):
        (camera, turn), pinhole = held[photo], pinholes[camera_of_photo[photo]]
        focal, *centre = pinhole.parameters[:3]
        rays = rays_of(model.cameras[camera], model.xy[rows]) @ _upright_from_held(turn)[:2, :2].T
        seen = model.points[model.point_index[rows]] @ poses[photo, :, :3].T + poses[photo, :, 3]
        xy[rows] = focal * rays + centre
        error_px[rows] = focal * np.linalg.norm(seen[:, :2] / seen[:, 2:] - rays, axis=1)
        kept[rows] = (np.abs(focal * rays) < centre).all(axis=1)

    points = np.bincount(model.point_index[kept], minlength=len(model.points)) >= 2
    kept &= points[model.point_index]
    return replace(
        model,
        cameras=pinholes,
        camera_of_photo=camera_of_photo,
        camera_from_world=poses,
        points=model.points[points],
        colours=model.colours[points],
        point_index=(np.cumsum(points, dtype=np.int32) - 1)[model.point_index[kept]],
        photo_index=model.photo_index[kept],
        xy=xy[kept],
        error_px=error_px[kept],
    )


def maps_of(camera: Camera, scale: float, turns: int, pinhole: Camera) -> tuple[MatLike, MatLike]:
    """For `cv2.remap`, from an image with `scale` of the camera's pixels to each of its own."""
    lens = cv2.fisheye if camera.model == "RADIAL_FISHEYE" else cv2
    x, y = lens.initUndistortRectifyMap(
        _matrix(camera, scale),
        np.array([*camera.parameters[3:], 0, 0]),
        _upright_from_held(turns),
        _matrix(pinhole, 1),
        (pinhole.width, pinhole.height),
        cv2.CV_32FC1,
    )
    return x, y


def _upright_from_held(turns: int) -> Floats:
    return np.linalg.matrix_power(_ANTICLOCKWISE, turns)


def _matrix(camera: Camera, scale: float) -> Floats:
    """OpenCV has the first pixel's centre at (0, 0)."""
    focal, cx, cy = (value / scale for value in camera.parameters[:3])
    return np.array([[focal, 0, cx - 0.5], [0, focal, cy - 0.5], [0, 0, 1]])
