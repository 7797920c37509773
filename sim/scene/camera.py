"""The renderer's camera model. It shares no code with the mapper, whose results it checks."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]

# Newton's method doubles the correct digits each step, and starts a few per cent off.
_UNDISTORTION_STEPS = 6


@dataclass(frozen=True)
class SceneCamera:
    """COLMAP's RADIAL model. The first pixel's centre is (0.5, 0.5)."""

    width: int
    height: int
    focal_px: float
    k1: float = 0.0
    k2: float = 0.0

    @property
    def principal_point(self) -> Array:
        return np.array([self.width / 2, self.height / 2])

    def pixels(self, rays: Array) -> Array:
        """Maps (..., 2) points on the plane z = 1 to pixel positions."""
        squared = np.square(rays).sum(axis=-1, keepdims=True)
        distortion = 1 + squared * (self.k1 + self.k2 * squared)
        return np.asarray(self.focal_px * distortion * rays + self.principal_point)

    def rays(self, xy: Array) -> Array:
        """Maps (..., 2) pixel positions to points on the plane z = 1: the inverse of `pixels`."""
        distorted = (xy - self.principal_point) / self.focal_px
        distorted_squared = np.square(distorted).sum(axis=-1, keepdims=True)
        ratio = np.ones_like(distorted_squared)
        for _ in range(_UNDISTORTION_STEPS):
            squared = distorted_squared * ratio**2
            residual = ratio * (1 + squared * (self.k1 + self.k2 * squared)) - 1
            ratio -= residual / (1 + squared * (3 * self.k1 + 5 * self.k2 * squared))
        return np.asarray(distorted * ratio)


def looking_at(centre: Array, target: Array, roll: float) -> Array:
    """(3, 4) `camera_from_world` with x right, y down and z forward, in a world with z up."""
    forward = (target - centre) / np.linalg.norm(target - centre)
    level = np.cross(forward, [0, 0, 1])
    level /= np.linalg.norm(level)
    right = np.cos(roll) * level + np.sin(roll) * np.cross(forward, level)
    rotation = np.array([right, np.cross(forward, right), forward])
    return np.column_stack([rotation, -rotation @ centre])


def centre_of(camera_from_world: Array) -> Array:
    return -camera_from_world[:, :3].T @ camera_from_world[:, 3]
