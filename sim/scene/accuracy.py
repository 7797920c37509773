"""How far found cameras are from the true ones, whatever the model's frame and scale."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]

MISS_DEG = 180.0


def pose_errors_deg(found: Mapping[str, Array], true: Mapping[str, Array]) -> Array:
    """One error for each pair of true photos, in the order of their names.

    Both map a name to a (3, 4) `camera_from_world`. A pair's error is the larger of the angles by
    which its relative rotation and the direction of its baseline are off. A pair with a photo that
    was not found has `MISS_DEG`.
    """
    names = sorted(true)
    first, second = np.triu_indices(len(names), 1)
    (rotation, baseline), (true_rotation, true_baseline) = (
        _relative(np.reshape(poses, (-1, 3, 4)), first, second)
        for poses in ([found.get(n, true[n]) for n in names], [true[n] for n in names])
    )
    rotation_cosine = ((rotation * true_rotation).sum(axis=(1, 2)) - 1) / 2
    cosine = np.minimum(rotation_cosine, (baseline * true_baseline).sum(axis=1))
    present = np.array([name in found for name in names], bool)
    errors = np.degrees(np.arccos(cosine.clip(-1, 1)))
    return np.where(present[first] & present[second], errors, MISS_DEG)


def auc(errors: Array, limit_deg: float) -> float:
    """The area under the share of pairs within each error up to the limit, from 0 to 100."""
    return 100 * float(np.mean(1 - np.minimum(errors, limit_deg) / limit_deg))


def _relative(
    poses: Array, first: NDArray[np.intp], second: NDArray[np.intp]
) -> tuple[Array, Array]:
    """The rotation and the unit translation of `second_from_first`, for each pair."""
    # A rotation that was rounded for a text file would alone read as a tenth of a degree.
    left, _, right = np.linalg.svd(poses[:, :, :3])
    rotations, translations = left @ right, poses[:, :, 3:]
    rotation = rotations[second] @ rotations[first].mT
    baseline = (translations[second] - rotation @ translations[first])[:, :, 0]
    return rotation, baseline / np.linalg.norm(baseline, axis=1, keepdims=True).clip(min=1e-12)
