"""Converts a model from the orientation of the working copies to that of the source images.

A photo's source image is its original, or its developed JPEG. Triage may rotate a working copy by
quarter turns, so that portrait and landscape photos share one camera. Other tools read the source
images, so the model must match their unrotated pixels.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from slackwater.kinds.builtin.photo import WorkingCopy
from slackwater.photos.outputs.model import LoadedModel

_CLOCKWISE = np.array([[0.0, -1.0], [1.0, 0.0]])


def in_source_orientation(model: LoadedModel, copies: Sequence[WorkingCopy | None]) -> LoadedModel:
    """Undoes the rotation of each photo's working copy. `copies` are in the model's order.

    A camera whose photos were rotated differently becomes one camera for each rotation.
    """
    turned = {index: copy for index, copy in enumerate(copies) if copy and copy.turns}
    if not turned:
        return model
    cameras = [model.cameras[index] for index in model.camera_of_photo]
    poses, xy = model.camera_from_world.copy(), model.xy.copy()
    for index, copy in turned.items():
        rotation, offset = _source_from_working_copy(copy)
        poses[index, :2] = rotation @ poses[index, :2]
        rows = model.photo_index == index
        xy[rows] = xy[rows] @ rotation.T + offset
        cameras[index] = cameras[index].turned(copy.turns, tuple(offset.tolist()))
    numbers = {camera: number for number, camera in enumerate(dict.fromkeys(cameras))}
    return replace(
        model,
        cameras=list(numbers),
        camera_of_photo=np.array([numbers[camera] for camera in cameras], np.int32),
        camera_from_world=poses,
        xy=xy,
    )


def _source_from_working_copy(copy: WorkingCopy) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """The (2, 2) rotation and (2,) offset that undo the copy's turns, in full-size pixels."""
    rotation = np.linalg.matrix_power(_CLOCKWISE, copy.turns)
    # Use the working copy's extent, since that is what was rotated. Its size was rounded to whole
    # pixels, so it can differ a little from the original's.
    far_corner = rotation @ (copy.columns * copy.scale, copy.rows * copy.scale)
    return rotation, -np.minimum(far_corner, 0)
