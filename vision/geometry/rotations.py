"""Rotations, many at a time."""

import numpy as np

from slackwater.vision.arrays import Floats


def cross_matrix(vectors: Floats) -> Floats:
    """(..., 3, 3), such that `cross_matrix(a) @ b` is the cross product of a and b."""
    return np.asarray(np.cross(np.eye(3), vectors[..., None, :]), np.float64)


def rotation_of(turns: Floats) -> Floats:
    """From (..., 3) axes, each as long as its angle (Rodrigues)."""
    angle = np.linalg.norm(turns, axis=-1)[..., None, None]
    cross = cross_matrix(turns)
    second = np.sinc(angle / (2 * np.pi)) ** 2 / 2
    return np.asarray(np.eye(3) + np.sinc(angle / np.pi) * cross + second * cross @ cross)


def nearest_rotation(matrices: Floats) -> Floats:
    left, _, right = np.linalg.svd(matrices)
    left[..., 2] *= np.sign(np.linalg.det(left @ right))[..., None]
    return np.asarray(left @ right)


def directions(rays: Floats) -> Floats:
    """Unit vectors, from (..., 2) points on the plane z = 1."""
    vectors = np.concatenate([rays, np.ones_like(rays[..., :1])], axis=-1)
    return np.asarray(vectors / np.linalg.norm(vectors, axis=-1, keepdims=True))
