"""Which way is up, from how people hold and carry cameras."""

import numpy as np

from slackwater.vision.arrays import Floats

# People tilt a camera but keep the picture's rows level. Where all rows are parallel, it counts
# that cameras stay at one height; and where they also lie on a line, that they tilt little.
SAME_HEIGHT_WEIGHT = 0.1
LITTLE_TILT_WEIGHT = 0.01
LOOKING_DOWN_WEIGHT = 0.5  # tells up from down for cameras that face the ground


def upright_from_world(rotations: Floats, centres: Floats, downs: Floats) -> Floats:
    """A rotation to a frame with z up, whose x runs along the first picture's rows.

    rotations  (n, 3, 3), camera from world
    downs      (n, 2), the direction in each photo's pixels that is shown downwards
    """
    below, ahead = (downs[:, None] @ rotations[:, :2])[:, 0], rotations[:, 2]
    right, spread = np.cross(below, ahead), np.cov(centres.T)
    cost = right.T @ right / len(right) + SAME_HEIGHT_WEIGHT * spread / spread.trace()
    cost -= LITTLE_TILT_WEIGHT * np.outer(below.mean(axis=0), below.mean(axis=0))
    up, *level = np.linalg.eigh(cost).eigenvectors.T
    if (below + LOOKING_DOWN_WEIGHT * ahead).sum(axis=0) @ up > 0:
        up = -up
    heading = np.arctan2(right[0] @ level[1], right[0] @ level[0])
    x = np.cos(heading) * level[0] + np.sin(heading) * level[1]
    return np.array([x, np.cross(up, x), up])
