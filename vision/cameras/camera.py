"""One calibrated camera, as results store it and COLMAP's files list it."""

from typing import Self

import msgspec

from slackwater.vision.cameras.camera_model import CameraModel
from slackwater.vision.cameras.models import model_named


class Camera(msgspec.Struct, frozen=True):
    """Intrinsics in full-size pixels, with the first pixel's centre at (0.5, 0.5)."""

    model: str
    """The name of a `CameraModel`."""
    width: int
    height: int
    parameters: tuple[float, ...]

    def __post_init__(self) -> None:
        model_named(self.model)  # refuses an unknown name when a stored camera is decoded

    @property
    def camera_model(self) -> CameraModel:
        return model_named(self.model)

    @property
    def focal_lengths(self) -> tuple[float, float]:
        """fx and fy, which are equal in a model with one focal length."""
        focal = self.parameters[self.camera_model.focal]
        return focal[0], focal[-1]

    @property
    def principal_point(self) -> tuple[float, ...]:
        return self.parameters[self.camera_model.principal_point]

    @property
    def distortion(self) -> tuple[float, ...]:
        return self.parameters[self.camera_model.distortion]

    def turned(self, clockwise_turns: int, offset: tuple[float, float]) -> Self:
        """Returns the camera of the image after quarter turns about (0, 0) and then an offset."""
        model, parameters = self.camera_model, self.parameters
        width, height = self.width, self.height
        for _ in range(clockwise_turns):
            parameters, width, height = model.quarter_turn(parameters), height, width
        cx, cy = parameters[model.principal_point]
        centre = cx + offset[0], cy + offset[1]
        parameters = *parameters[model.focal], *centre, *parameters[model.distortion]
        return type(self)(self.model, width, height, parameters)
