"""The points and cameras that the report's 3D view draws, and from where it first looks."""

import base64
import math
from collections.abc import Sequence

import msgspec
import numpy as np
from numpy.typing import NDArray

from slackwater.photos.outputs.model import LoadedModel

Floats = NDArray[np.float64]

# The page draws them without a GPU on each move of the mouse, and each costs 20 bytes of it.
MAX_POINTS = 60_000
# The share of the points within the view's unit of length. The rest may be far background.
FITTED_SHARE = 0.8
# From a camera's centre to its corners, in those units. Close ones are small, or they would merge.
CAMERA_SIZES = 0.015, 0.14
FEW_CAMERAS = 30  # more are smaller too, or they would hide the points
MIN_MEDIAN_BRIGHTNESS = 0.6  # or a scene at dusk would vanish against the dark background
SAMPLE = 400  # of points or cameras, wherever an estimate will do

_FOCAL = 1.6  # in heights of the page's canvas, which is 5 by 3
# From the axis to its edges, over the focal length, less a margin.
_REACH = 0.85 * np.array([5 / 6, 1 / 2]) / _FOCAL
_PITCH = 0.5
_YAWS = np.linspace(-1.2, 1.2, 13)


class Eye(msgspec.Struct, frozen=True):
    """It looks at `target`, from `distance`, turned about y by `yaw` and then down by `pitch`."""

    target: list[float]
    distance: float
    yaw: float
    pitch: float = _PITCH
    focal: float = _FOCAL


class View(msgspec.Struct, frozen=True):
    """One model, upright, centred and of unit size. Arrays are base64, and positions float32.

    y is down, and the cameras mostly look along z.
    """

    points: str
    """(n, 3)"""
    colours: str
    """(n, 3) bytes"""
    cameras: str
    """(m, 5, 3): each one's centre, then its four corners."""
    shots: Sequence[int]
    """(m,): each camera's row in the table."""
    eye: Eye


def encode_views(models: Sequence[LoadedModel], shots: Sequence[Sequence[int]]) -> str:
    """A JSON list of each model's `View`."""
    step = max(math.ceil(sum(len(model.points) for model in models) / MAX_POINTS), 1)
    views = [_view(model, own, step) for model, own in zip(models, shots, strict=True)]
    return msgspec.json.encode(views).decode()


def _view(model: LoadedModel, shots: Sequence[int], step: int) -> View:
    points, centres = model.points[::step], model.centres()
    rotations = model.camera_from_world[:, :, :3]
    fitted = points if len(points) else centres
    middle = np.median(fitted, axis=0)
    radius = float(np.quantile(np.linalg.norm(fitted - middle, axis=1), FITTED_SHARE)) or 1.0
    crowding = math.sqrt(FEW_CAMERAS / len(centres))
    room = min(0.7 * _spacing(centres) / radius, CAMERA_SIZES[1] * crowding)
    size = np.clip(room, *CAMERA_SIZES) * radius
    cameras = centres[:, None] + size * _outlines(model) @ rotations

    view_from_world = _facing(rotations) / radius
    points, cameras = ((each - middle) @ view_from_world.T for each in (points, cameras))
    near = points[np.linalg.norm(points, axis=1) < 1.3]
    shown = np.vstack([_sample(near), _sample(cameras).reshape(-1, 3)])
    # From behind the cameras, unless a turn shows the scene much larger, as it does a street.
    eyes = (_fitting(shown, yaw) for yaw in _YAWS.tolist())
    eye = min(eyes, key=lambda eye: eye.distance * (1 + 0.3 * abs(eye.yaw)))
    arrays = points.astype("<f4"), _brightened(model.colours[::step]), cameras.astype("<f4")
    positions, colours, outlines = (base64.b64encode(each.tobytes()).decode() for each in arrays)
    return View(positions, colours, outlines, shots, eye)


def _fitting(shown: Floats, yaw: float) -> Eye:
    """The nearest eye that has nearly all of these (n, 3) places in sight."""
    cos, sin = math.cos(yaw), math.sin(yaw)
    turn = np.array([[cos, 0, -sin], [0, 1, 0], [sin, 0, cos]])
    cos, sin = math.cos(_PITCH), math.sin(_PITCH)
    eye_from_view = np.array([[1, 0, 0], [0, cos, -sin], [0, sin, cos]]) @ turn
    xy, z = np.split(shown @ eye_from_view.T, [2], axis=1)
    # Where the four sides of its sight touch the scene. It stands where opposite ones meet.
    low = np.quantile(xy + _REACH * z, 0.005, axis=0)
    high = np.quantile(xy - _REACH * z, 0.995, axis=0)
    distance = float(((high - low) / 2 / _REACH).max())
    return Eye((np.append((low + high) / 2, 0) @ eye_from_view).tolist(), max(distance, 0.5), yaw)


def _spacing(centres: Floats) -> float:
    """The usual distance from a camera to the nearest other."""
    offsets = _sample(centres, SAMPLE // 10)[:, None] - centres
    return float(np.median(np.partition(np.linalg.norm(offsets, axis=2), 1, axis=1)[:, 1]))


def _sample(rows: Floats, count: int = SAMPLE) -> Floats:
    return rows[:: len(rows) // count + 1]


def _brightened(colours: NDArray[np.uint8]) -> NDArray[np.uint8]:
    median = float(np.median(colours.max(axis=1))) / 255 if len(colours) else 1
    if not 0 < median < MIN_MEDIAN_BRIGHTNESS:
        return colours
    curve = np.linspace(0, 1, 256) ** math.log(MIN_MEDIAN_BRIGHTNESS, median)
    return np.asarray((255 * curve).round().astype(np.uint8)[colours])


def _outlines(model: LoadedModel) -> Floats:
    """(m, 5, 3): the centre and the unit rays to the corners, in each photo's own frame."""
    rays = np.array([(c.width / 2, c.height / 2, c.parameters[0]) for c in model.cameras])
    rays /= np.linalg.norm(rays, axis=1, keepdims=True)
    signs = np.array([(0, 0, 0), (-1, -1, 1), (1, -1, 1), (1, 1, 1), (-1, 1, 1)])
    return np.asarray(rays[model.camera_of_photo, None] * signs)


def _facing(rotations: Floats) -> Floats:
    """From a world with z up to a frame with y down, that faces as the cameras mostly do."""
    x, y, _ = rotations[:, 2].sum(axis=0)
    heading, down = math.atan2(y, x), np.array([0.0, 0, -1])
    forward = np.array([math.cos(heading), math.sin(heading), 0])
    return np.array([np.cross(down, forward), down, forward])
