"""The renderer's camera model. It shares no code with the mapper, whose results it checks."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]

# Enough for full precision: Newton's method starts a few per cent off, and converges quadratically.
_UNDISTORTION_STEPS = 6
# Tangential distortion is undone by fixed-point iteration, which gains about two digits a step.
_TANGENTIAL_STEPS = 6


@dataclass(frozen=True)
class SceneCamera:
    """COLMAP's OPENCV model, with square pixels. The first pixel's centre is (0.5, 0.5)."""

    width: int
    height: int
    focal_px: float
    k1: float = 0.0
    k2: float = 0.0
    p1: float = 0.0
    p2: float = 0.0

    @property
    def principal_point(self) -> Array:
        return np.array([self.width / 2, self.height / 2])

    def pixels(self, rays: Array) -> Array:
        """Maps (..., 2) points on the plane z = 1 to pixel positions."""
        radius_squared = np.square(rays).sum(axis=-1, keepdims=True)
        distortion = 1 + radius_squared * (self.k1 + self.k2 * radius_squared)
        offset = self.focal_px * distortion * rays + self.focal_px * self._tangential_shift(rays)
        return np.asarray(offset + self.principal_point)

    def rays(self, xy: Array) -> Array:
        """Maps (..., 2) pixel positions to points on the plane z = 1: the inverse of `pixels`."""
        distorted = (xy - self.principal_point) / self.focal_px
        rays = self._undo_radial(distorted)
        for _ in range(_TANGENTIAL_STEPS if self.p1 or self.p2 else 0):
            rays = self._undo_radial(distorted - self._tangential_shift(rays))
        return rays

    def _tangential_shift(self, rays: Array) -> Array:
        decentring = np.array([self.p2, self.p1])
        radius_squared = np.square(rays).sum(axis=-1, keepdims=True)
        return np.asarray(radius_squared * decentring + 2 * rays * (rays @ decentring)[..., None])

    def _undo_radial(self, distorted: Array) -> Array:
        distorted_squared = np.square(distorted).sum(axis=-1, keepdims=True)
        # Newton's method for the ratio of the undistorted to the distorted radius.
        ratio = np.ones_like(distorted_squared)
        for _ in range(_UNDISTORTION_STEPS):
            radius_squared = distorted_squared * ratio**2
            residual = ratio * (1 + radius_squared * (self.k1 + self.k2 * radius_squared)) - 1
            ratio -= residual / (1 + radius_squared * (3 * self.k1 + 5 * self.k2 * radius_squared))
        return np.asarray(distorted * ratio)


def looking_at(centre: Array, look_at: Array, roll: float) -> Array:
    """Returns the (3, 4) `camera_from_world` of a camera at `centre` that faces `look_at`.

    The camera has x right, y down and z forward, and the world has z up. `roll` is in radians.
    """
    forward = (look_at - centre) / np.linalg.norm(look_at - centre)
    horizontal = np.cross(forward, [0, 0, 1])
    horizontal /= np.linalg.norm(horizontal)
    right = np.cos(roll) * horizontal + np.sin(roll) * np.cross(forward, horizontal)
    rotation = np.array([right, np.cross(forward, right), forward])
    return np.column_stack([rotation, -rotation @ centre])


def centre_of(camera_from_world: Array) -> Array:
    return -camera_from_world[:, :3].T @ camera_from_world[:, 3]
