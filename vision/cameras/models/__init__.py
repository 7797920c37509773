"""The camera models. Each file has one `Projection`, and its models as `MODELS`. List it here."""

import pkgutil
from collections.abc import Sequence

from slackwater.vision.cameras.camera_model import CameraModel
from slackwater.vision.cameras.projection import Projection

_LISTED = [
    "perspective",
    "fisheye",
]

MODELS: list[CameraModel] = [
    model for module in _LISTED for model in pkgutil.resolve_name(f"{__name__}.{module}:MODELS")
]
"""The models that the mapper can solve, and that `--intrinsics` accepts."""


def model_named(name: str) -> CameraModel:
    for model in MODELS:
        if model.name == name:
            return model
    raise ValueError(f"{name!r} is not a camera model")


def first_model_for(projection: Projection, parameters: Sequence[float]) -> CameraModel:
    """Returns the first listed model that can hold these parameters of a projection."""
    return next(
        model for model in MODELS if model.projection is projection and model.can_hold(parameters)
    )
