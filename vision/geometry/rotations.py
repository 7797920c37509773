"""Rotation matrices and unit vectors. Each function works on any number of them at once."""

import numpy as np

from slackwater.vision.arrays import Floats


def cross_matrix(vectors: Floats) -> Floats:
    """Returns (..., 3, 3) matrices such that `cross_matrix(a) @ b` is `np.cross(a, b)`."""
    return np.asarray(np.cross(np.eye(3), vectors[..., None, :]), np.float64)


def rotation_from_vector(vectors: Floats) -> Floats:
    """Converts (..., 3) axis-angle vectors to rotation matrices, by Rodrigues' formula."""
    angle = np.linalg.norm(vectors, axis=-1)[..., None, None]
    cross = cross_matrix(vectors)
    second_order = np.sinc(angle / (2 * np.pi)) ** 2 / 2
    return np.asarray(np.eye(3) + np.sinc(angle / np.pi) * cross + second_order * cross @ cross)


def nearest_rotation(matrices: Floats) -> Floats:
    """Returns the rotation nearest to each (..., 3, 3) matrix, in the Frobenius norm."""
    left, _, right = np.linalg.svd(matrices)
    left[..., 2] *= np.sign(np.linalg.det(left @ right))[..., None]
    return np.asarray(left @ right)


def quaternions(rotations: Floats) -> Floats:
    """Converts (n, 3, 3) rotations to (n, 4) unit quaternions w, x, y, z, with w not negative."""
    (xx, xy, xz), (yx, yy, yz), (zx, zy, zz) = rotations.transpose(1, 2, 0)
    # This is 4 q qᵀ. Its row with the largest diagonal is accurate at any angle (Shepperd 1978).
    outer = np.array(
        [
            [1 + xx + yy + zz, zy - yz, xz - zx, yx - xy],
            [zy - yz, 1 + xx - yy - zz, xy + yx, xz + zx],
            [xz - zx, xy + yx, 1 - xx + yy - zz, yz + zy],
            [yx - xy, xz + zx, yz + zy, 1 - xx - yy + zz],
        ]
    )
    rows = outer[outer.diagonal().argmax(axis=1), :, np.arange(len(rotations))]
    return np.asarray(rows / np.copysign(np.linalg.norm(rows, axis=1), rows[:, 0])[:, None])


def bearing_vectors(rays: Floats) -> Floats:
    """Converts (..., 2) points on the plane z = 1 to (..., 3) unit vectors."""
    vectors = np.concatenate([rays, np.ones_like(rays[..., :1])], axis=-1)
    return np.asarray(vectors / np.linalg.norm(vectors, axis=-1, keepdims=True))
