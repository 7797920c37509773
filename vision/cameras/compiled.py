"""Makes the projections' functions callable from numba kernels.

Kernels are compiled for a tuple of projections, and pick each photo's by its index in that tuple.
So a projection that is not in the tuple costs neither compile time nor speed.
"""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from slackwater.vision.arrays import Floats, Indices
from slackwater.vision.cameras.projection import Projection
from slackwater.vision.jit.kernels import kernel, subroutine, subroutine_with_callees, variant

Projections = tuple[Projection, ...]


def variant_label(projections: Projections) -> str:
    """Returns the suffix that names the code compiled for this tuple of projections."""
    return "_or_".join(projection.name for projection in projections)


@functools.cache
def dispatcher(projections: Projections, function_name: str) -> Callable[[int, Any], Any]:
    """Returns a subroutine `call(index, arguments)` for a function of `projections[index]`."""
    first = subroutine_with_callees(getattr(projections[0], function_name))
    label = f"{function_name}_{variant_label(projections)}"
    if len(projections) == 1:
        return subroutine(variant(label)(lambda index, arguments: first(*arguments)))
    others = dispatcher(projections[1:], function_name)

    @subroutine
    @variant(label)
    def call(index: int, arguments: Any) -> Any:
        if index == 0:
            return first(*arguments)
        return others(index - 1, arguments)

    return call


def unproject_pixels(
    projections: Projections,
    projection_index: Indices,
    parameters: Floats,
    photo: Indices,
    xy: Floats,
) -> Floats:
    """Returns the (n, 2) rays of (n, 2) pixels, each in its `photo`.

    `projection_index` and `parameters` have a row for each photo.
    """
    rays = np.array(xy, np.float64, order="C")
    _unprojection_kernel(projections)(projection_index, parameters, photo, rays)
    return rays


@functools.cache
def _unprojection_kernel(
    projections: Projections,
) -> Callable[[Indices, Floats, Indices, Floats], None]:
    unproject = dispatcher(projections, "unproject")

    @kernel
    @variant(variant_label(projections))
    def unproject_in_place(
        projection_index: Indices, parameters: Floats, photo: Indices, xy: Floats
    ) -> None:
        for row in range(len(xy)):
            arguments = parameters[photo[row]], xy[row, 0], xy[row, 1]
            xy[row, 0], xy[row, 1] = unproject(projection_index[photo[row]], arguments)

    return unproject_in_place
