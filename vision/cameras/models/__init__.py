"""The camera models, one in each file. To add one, define its `CameraModel` and list it here."""

import pkgutil

from slackwater.vision.cameras.camera_model import CameraModel
from slackwater.vision.cameras.models import pinhole

_LISTED = [
    "radial:RADIAL",
    "radial_fisheye:RADIAL_FISHEYE",
]
"""Each model's module in this folder, and its name in that module."""

MODELS: list[CameraModel] = [pkgutil.resolve_name(f"{__name__}.{entry}") for entry in _LISTED]
"""The models that the mapper can solve, and that `--intrinsics` accepts."""


def model_named(name: str) -> CameraModel:
    """Looks up a listed model, or PINHOLE, which describes undistorted images."""
    for model in (*MODELS, pinhole.PINHOLE):
        if model.name == name:
            return model
    raise ValueError(f"{name!r} is not a camera model")
