"""Pose errors against ground truth, invariant to the model's coordinate frame and scale."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

from slackwater.sim.scene.camera import Array

UNREGISTERED_ERROR_DEG = 180.0  # the largest possible error, for a photo that has no estimated pose


def pose_errors_deg(estimated: Mapping[str, Array], true: Mapping[str, Array]) -> Array:
    """Returns the relative pose error of each pair of photos in `true`, with names in sorted order.

    Both arguments map a name to a (3, 4) `camera_from_world`. A pair's error is the larger of two
    angles: the error of its relative rotation, and of its baseline's direction. A pair with a photo
    that is missing from `estimated` gets `UNREGISTERED_ERROR_DEG`.
    """
    names = sorted(true)
    first, second = np.triu_indices(len(names), 1)
    (rotation, baseline), (true_rotation, true_baseline) = (
        _relative_poses(np.reshape(poses, (-1, 3, 4)), first, second)
        for poses in ([estimated.get(n, true[n]) for n in names], [true[n] for n in names])
    )
    rotation_cosine = ((rotation * true_rotation).sum(axis=(1, 2)) - 1) / 2
    cosine = np.minimum(rotation_cosine, (baseline * true_baseline).sum(axis=1))
    is_registered = np.array([name in estimated for name in names], bool)
    errors = np.degrees(np.arccos(cosine.clip(-1, 1)))
    return np.where(is_registered[first] & is_registered[second], errors, UNREGISTERED_ERROR_DEG)


def auc(errors: Array, limit_deg: float) -> float:
    """Returns the area under the cumulative error curve up to `limit_deg`, from 0 to 100."""
    return 100 * float(np.mean(1 - np.minimum(errors, limit_deg) / limit_deg))


def _relative_poses(
    poses: Array, first: NDArray[np.intp], second: NDArray[np.intp]
) -> tuple[Array, Array]:
    """The rotation and the unit translation of `second_from_first`, for each pair."""
    # Orthonormalise first. Rotations read from text are rounded, which alone could add 0.1 degrees.
    left, _, right = np.linalg.svd(poses[:, :, :3])
    rotations, translations = left @ right, poses[:, :, 3:]
    rotation = rotations[second] @ rotations[first].mT
    baseline = (translations[second] - rotation @ translations[first])[:, :, 0]
    return rotation, baseline / np.linalg.norm(baseline, axis=1, keepdims=True).clip(min=1e-12)
