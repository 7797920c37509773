"""Estimates the vertical direction from the way people hold and carry cameras.

People tilt a camera up and down, but keep the image's rows level. So the vertical is the direction
that is most nearly perpendicular to the rows of all photos.
"""

from dataclasses import dataclass

import numpy as np

from slackwater.vision.arrays import Floats


@dataclass(frozen=True, kw_only=True)
class UprightOptions:
    """The weights of the weaker cues, relative to that of level rows."""

    same_height_weight: float = 0.1
    """Cameras tend to stay at one height. This cue matters when all photos' rows are parallel."""
    small_tilt_weight: float = 0.01
    """Cameras tend to tilt little. This cue matters when the cameras also lie on a line."""
    looking_down_weight: float = 0.5
    """Cameras look down more often than up. This cue tells up from down in aerial photos."""


def upright_from_world(
    rotations: Floats, centres: Floats, image_downs: Floats, options: UprightOptions
) -> Floats:
    """Returns the rotation to a coordinate frame with z up, and x along the first photo's rows.

    rotations    (n, 3, 3), camera from world
    centres      (n, 3)
    image_downs  (n, 2), the direction in each photo's pixels that is displayed downwards
    """
    down, forward = (image_downs[:, None] @ rotations[:, :2])[:, 0], rotations[:, 2]
    right, spread = np.cross(down, forward), np.cov(centres.T)
    cost = right.T @ right / len(right) + options.same_height_weight * spread / spread.trace()
    cost -= options.small_tilt_weight * np.outer(down.mean(axis=0), down.mean(axis=0))
    up, *horizontal = np.linalg.eigh(cost).eigenvectors.T
    if (down + options.looking_down_weight * forward).sum(axis=0) @ up > 0:
        up = -up
    heading = np.arctan2(right[0] @ horizontal[1], right[0] @ horizontal[0])
    x = np.cos(heading) * horizontal[0] + np.sin(heading) * horizontal[1]
    return np.array([x, np.cross(up, x), up])
