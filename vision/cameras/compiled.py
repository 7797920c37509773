"""Makes the camera models' functions callable from numba kernels.

Kernels are compiled for a tuple of models, and pick each camera's model by its index in that
tuple. So a model that is not in the tuple costs neither compile time nor speed.
"""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from slackwater.vision.arrays import Floats, Indices
from slackwater.vision.cameras.camera_model import CameraModel
from slackwater.vision.jit.kernels import kernel, subroutine, subroutine_with_callees, variant

CameraModels = tuple[CameraModel, ...]


def variant_label(models: CameraModels) -> str:
    """Returns the suffix that names the code compiled for this tuple of models."""
    return "_or_".join(model.name for model in models)


@functools.cache
def dispatcher(models: CameraModels, function_name: str) -> Callable[[int, Any], Any]:
    """Returns a subroutine `call(index, arguments)` that calls a function of `models[index]`."""
    first = subroutine_with_callees(getattr(models[0], function_name))
    label = f"{function_name}_{variant_label(models)}"
    if len(models) == 1:
        return subroutine(variant(label)(lambda index, arguments: first(*arguments)))
    others = dispatcher(models[1:], function_name)

    @subroutine
    @variant(label)
    def call(index: int, arguments: Any) -> Any:
        if index == 0:
            return first(*arguments)
        return others(index - 1, arguments)

    return call


def unproject_pixels(
    models: CameraModels, model_index: Indices, parameters: Floats, camera: Indices, xy: Floats
) -> Floats:
    """Returns the (n, 2) rays of (n, 2) pixels, each seen by its `camera`.

    `model_index` and `parameters` have a row for each camera.
    """
    rays = np.array(xy, np.float64, order="C")
    _unprojection_kernel(models)(model_index, parameters, camera, rays)
    return rays


@functools.cache
def _unprojection_kernel(
    models: CameraModels,
) -> Callable[[Indices, Floats, Indices, Floats], None]:
    unproject = dispatcher(models, "unproject")

    @kernel
    @variant(variant_label(models))
    def unproject_in_place(
        model_index: Indices, parameters: Floats, camera: Indices, xy: Floats
    ) -> None:
        for row in range(len(xy)):
            arguments = parameters[camera[row]], xy[row, 0], xy[row, 1]
            xy[row, 0], xy[row, 1] = unproject(model_index[camera[row]], arguments)

    return unproject_in_place
