"""The camera models, one in each file. To add one, define its `CameraModel` and list it here."""

from slackwater.vision.cameras.camera_model import CameraModel
from slackwater.vision.cameras.models import pinhole, radial, radial_fisheye

MODELS = [
    radial.RADIAL,
    radial_fisheye.RADIAL_FISHEYE,
]
"""The models that the mapper can solve, and that `--intrinsics` accepts."""


def model_named(name: str) -> CameraModel:
    """Looks up a listed model, or PINHOLE, which describes undistorted images."""
    for model in (*MODELS, pinhole.PINHOLE):
        if model.name == name:
            return model
    raise ValueError(f"{name!r} is not a camera model")
