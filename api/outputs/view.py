"""The points and cameras that the report's 3D view draws: upright, centred and of unit size."""

import base64
import json
import math

import numpy as np
from numpy.typing import NDArray

from slackwater.outputs.model import LoadedModel

# The page draws them without a GPU on each move of the mouse, and each costs 20 bytes of it.
MAX_POINTS = 60_000
# The share of the points that the view is fitted to. The rest may be far background.
FITTED_SHARE = 0.8
# From a camera's centre to its corners, in the view's units.
CAMERA_SIZE = 0.14
FEW_CAMERAS = 30  # more are drawn smaller, or they would hide the points


def encode_view(model: LoadedModel) -> str:
    """JSON with base64 of `points` (n, 3), `colours` (n, 3) and `cameras` (m, 5, 3).

    Positions are float32, with y down and the cameras looking along z. A camera is its centre, then
    its four corners.
    """
    step = max(math.ceil(len(model.points) / MAX_POINTS), 1)
    points, colours = model.points[::step], model.colours[::step]
    rotations = model.camera_from_world[:, :, :3]
    centres = model.centres()[:, None]

    fitted = points if len(points) else centres[:, 0]
    middle = np.median(fitted, axis=0)
    radius = float(np.quantile(np.linalg.norm(fitted - middle, axis=1), FITTED_SHARE)) or 1.0
    size = CAMERA_SIZE * radius * min(1, math.sqrt(FEW_CAMERAS / len(centres)))
    cameras = centres + size * _outlines(model) @ rotations
    view_from_world = _facing(rotations) / radius
    arrays = {
        "points": ((points - middle) @ view_from_world.T).astype("<f4"),
        "colours": colours,
        "cameras": ((cameras - middle) @ view_from_world.T).astype("<f4"),
    }
    return json.dumps({k: base64.b64encode(v.tobytes()).decode() for k, v in arrays.items()})


def _outlines(model: LoadedModel) -> NDArray[np.float64]:
    """(m, 5, 3): the centre and the unit rays to the corners, in each photo's own frame."""
    rays = np.array([(c.width / 2, c.height / 2, c.parameters[0]) for c in model.cameras])
    rays /= np.linalg.norm(rays, axis=1, keepdims=True)
    signs = np.array([(0, 0, 0), (-1, -1, 1), (1, -1, 1), (1, 1, 1), (-1, 1, 1)])
    return np.asarray(rays[model.camera_of_photo, None] * signs)


def _facing(rotations: NDArray[np.float64]) -> NDArray[np.float64]:
    """From a world with z up to a frame with y down, that faces as the cameras mostly do."""
    x, y, _ = rotations[:, 2].sum(axis=0)
    heading, down = math.atan2(y, x), np.array([0.0, 0, -1])
    forward = np.array([math.cos(heading), math.sin(heading), 0])
    return np.array([np.cross(down, forward), down, forward])
