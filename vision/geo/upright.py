"""Estimates the vertical direction from the way people and drones hold and carry cameras.

People tilt a camera up and down, but keep the image's rows level. So the vertical is the direction
that is most nearly perpendicular to the rows of all photos. A gimbal tells it more precisely.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from slackwater.vision.arrays import Floats


@dataclass(frozen=True, kw_only=True)
class UprightOptions:
    """The weights of the weaker cues are relative to that of level rows."""

    same_height_weight: float = 0.1
    """Cameras tend to stay at one height. This cue matters when all photos' rows are parallel."""
    small_tilt_weight: float = 0.01
    """Cameras tend to tilt little. This cue matters when the cameras also lie on a line."""
    looking_down_weight: float = 0.5
    """Cameras look down more often than up. This cue tells up from down in aerial photos."""
    deviation_deg: float = 3.0
    """The accuracy of the vertical that these cues give."""
    stated_pitch_deviation_deg: float = 1.0
    """The accuracy of the pitch that a gimbal states: the error of its calibration."""
    max_gimbal_scatter_deg: float = 1.5
    """A gimbal holds the camera's tilt this steady. A hand or a bare airframe does not."""
    min_gimbal_scatter_deg: float = 0.3
    """A gimbal's own horizon is no better than this, however steady it is."""
    independent_photos: int = 10
    """At most this many photos count as independent, since a gimbal's error drifts slowly."""
    min_gimbal_photos: int = 6
    """Fewer photos may share an axis by chance."""
    max_gimbal_shake_deg: float = 0.6
    """While a drone keeps its heading, its view changes less than this from photo to photo."""
    max_stated_pitch_error_deg: float = 10.0
    """A stated pitch that disagrees with the others by more is ignored."""
    min_aerial_pitch_deg: float = 40.0
    """Cameras that look down more steeply than this see the ground from above."""
    max_wall_roll_deg: float = 8.0
    """A wall's photos are all the same way up, within this angle."""
    hand_roll_deg: float = 2.0
    """A hand keeps the image's rows about this level."""
    max_roll_per_shake: float = 2.0
    """A hand rolls a camera no more than it shakes the view. This ratio leaves room for chance."""
    max_photos_per_column: int = 5
    """A person reaches this many heights, from crouching to holding the camera overhead."""


class CameraPath(NamedTuple):
    """The poses of n photos in capture order. Directions are as each photo is displayed."""

    centres: Floats
    right: Floats
    down: Floats
    forward: Floats
    pitch_deg: Floats
    """(n,) the view's angle above the horizon as a gimbal states it, or NaN."""


class Vertical(NamedTuple):
    up: Floats
    deviation_deg: float
    is_aerial: bool
    """Whether the cameras look down steeply."""


def estimate_verticals(path: CameraPath, options: UprightOptions) -> list[Vertical]:
    """Returns the verticals that suit the poses, the likeliest first.

    There are two for a grid of parallel views, which may be of the ground or of a wall.
    """
    if stated := _from_stated_pitch(path, options):
        return [_refine_by_turns(stated, path, options)]
    # A path along the images' columns is no cause to expect a small tilt: aircraft fly so.
    small_tilt_weight = 0 if _follows_columns(path) else options.small_tilt_weight
    level_path = _from_level_rows(path, options.same_height_weight, small_tilt_weight, options)
    wall = _from_level_rows(path, 0, options.small_tilt_weight, options)
    steepness = abs(path.forward.mean(axis=0) @ level_path.up)
    faces_the_grid = steepness > _sine(options.min_aerial_pitch_deg)
    roll = np.arctan2(path.right @ wall.up, -path.down @ wall.up)
    roll_deg = math.degrees(np.sqrt(np.mean(roll**2)))
    is_one_way_up = roll_deg < options.max_wall_roll_deg
    level_path = _refine_by_turns(level_path, path, options)
    if not (faces_the_grid and is_one_way_up) or wall.is_aerial:
        return [level_path]
    return [wall, level_path] if _suggests_a_wall(path, roll_deg, options) else [level_path, wall]


def upright_from_world(up: Floats, right: Floats) -> Floats:
    """Returns the rotation to a coordinate frame with z `up`, and x as near `right` as can be."""
    horizontal = np.linalg.svd(up[None]).Vh[1:]
    heading = np.arctan2(right @ horizontal[1], right @ horizontal[0])
    x = np.cos(heading) * horizontal[0] + np.sin(heading) * horizontal[1]
    return np.array([x, np.cross(up, x), up])


def _from_level_rows(
    path: CameraPath, same_height_weight: float, small_tilt_weight: float, options: UprightOptions
) -> Vertical:
    spread, mean_down = np.cov(path.centres.T), path.down.mean(axis=0)
    cost = (
        path.right.T @ path.right / len(path.right) + same_height_weight * spread / spread.trace()
    )
    cost -= small_tilt_weight * np.outer(mean_down, mean_down)
    up = np.linalg.eigh(cost).eigenvectors[:, 0]
    if (path.down + options.looking_down_weight * path.forward).sum(axis=0) @ up > 0:
        up = -up
    return _vertical(up, options.deviation_deg, path, options)


def _from_stated_pitch(path: CameraPath, options: UprightOptions) -> Vertical | None:
    """Returns the vertical on which most stated pitches agree, if any. A gimbal does not roll."""
    pitch = np.radians(path.pitch_deg)[:, None]
    ups = (np.sin(pitch) * path.forward - np.cos(pitch) * path.down)[~np.isnan(path.pitch_deg)]
    if len(ups) < 2:
        return None
    limit = _sine(options.max_stated_pitch_error_deg)
    agrees = np.linalg.norm(ups - np.median(ups, axis=0), axis=1) < limit
    if agrees.mean() <= 0.5:
        return None
    return _vertical(ups[agrees].sum(axis=0), options.stated_pitch_deviation_deg, path, options)


def _refine_by_turns(rough: Vertical, path: CameraPath, options: UprightOptions) -> Vertical:
    """Returns the axis about which a drone's camera has turned, if that is more accurate.

    A gimbal keeps its tilt as the drone turns. So the vertical is the one direction that is the
    same in every camera's coordinates, whatever the error of the gimbal's calibration.
    """
    count = len(path.centres)
    if not rough.is_aerial or count < options.min_gimbal_photos:
        return rough
    mean = np.array([path.right, path.down, path.forward]).mean(axis=1)
    # The variance, over the photos, of each principal direction in the cameras' coordinates.
    variances, directions = np.linalg.eigh(np.eye(3) - mean.T @ mean)
    axis, (scatter, turning, _) = directions[:, 0], np.sqrt(variances.clip(min=1e-12))
    scatter_deg = max(math.degrees(scatter / math.sqrt(2)), options.min_gimbal_scatter_deg)
    deviation_deg = scatter_deg / turning / math.sqrt(min(count, options.independent_photos))
    refined = _vertical(axis * np.sign(axis @ rough.up), float(deviation_deg), path, options)
    is_steady = scatter_deg < options.max_gimbal_scatter_deg
    # The axis of a camera that only nods is horizontal, and its views are not aerial about it.
    is_better = is_steady and refined.is_aerial and deviation_deg < rough.deviation_deg / 2
    return refined if is_better else rough


def _suggests_a_wall(path: CameraPath, roll_deg: float, options: UprightOptions) -> bool:
    """Whether a grid of parallel views shows signs of a wall. Without any, it is of the ground.

    `roll_deg` is the scatter of the cameras' rotation about their views.
    """
    shake_deg = math.degrees(np.median(np.linalg.norm(np.diff(path.forward, axis=0), axis=1)))
    # A drone's heading wanders far more than its tilt, and a view straight down rolls with it.
    if roll_deg > max(options.hand_roll_deg, options.max_roll_per_shake * shake_deg):
        return False
    # People step along a wall, whereas an aircraft flies towards the top or bottom of its photos.
    if not _follows_columns(path):
        return True
    # A flight has a few long strips. A hand covers a wall in many short columns, and shakes.
    grid = path.centres @ np.column_stack([path.right.mean(axis=0), path.down.mean(axis=0)])
    width, height = np.ptp(grid, axis=0)
    per_column = 1 + np.rint(height / np.median(np.abs(np.diff(grid[:, 1]))))
    has_short_columns = per_column <= options.max_photos_per_column
    has_many_columns = len(grid) / per_column > per_column and width > height
    return bool(has_short_columns and has_many_columns and shake_deg > options.max_gimbal_shake_deg)


def _follows_columns(path: CameraPath) -> bool:
    """Whether most steps lead towards the top or bottom of the photo, not sideways or ahead."""
    axes = np.array([path.right, path.down, path.forward])[:, :-1]
    sideways, upwards, ahead = np.abs((axes * np.diff(path.centres, axis=0)).sum(axis=2))
    return bool(np.mean(upwards > np.maximum(sideways, ahead)) > 0.5)


def _vertical(
    up: Floats, deviation_deg: float, path: CameraPath, options: UprightOptions
) -> Vertical:
    up = up / np.linalg.norm(up)
    is_aerial = bool(-np.median(path.forward @ up) > _sine(options.min_aerial_pitch_deg))
    return Vertical(up, deviation_deg, is_aerial)


def _sine(degrees: float) -> float:
    return math.sin(math.radians(degrees))
