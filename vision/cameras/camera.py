"""One calibrated camera, as results store it and COLMAP's files list it."""

from typing import Self

import msgspec

from slackwater.vision.cameras.camera_model import CameraModel
from slackwater.vision.cameras.models import model_named
from slackwater.vision.cameras.projection import DISTORTION, FOCAL, PRINCIPAL_POINT, Projection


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
    def projection(self) -> Projection:
        return self.camera_model.projection

    @property
    def projection_parameters(self) -> tuple[float, ...]:
        return self.camera_model.to_projection(self.parameters)

    @property
    def focal_lengths(self) -> tuple[float, ...]:
        """fx and fy, which are equal in a model with one focal length."""
        return self.projection_parameters[FOCAL]

    @property
    def principal_point(self) -> tuple[float, ...]:
        return self.projection_parameters[PRINCIPAL_POINT]

    @property
    def distortion(self) -> tuple[float, ...]:
        """All of the projection's coefficients, in OpenCV's order."""
        return self.projection_parameters[DISTORTION]

    def turned(self, clockwise_turns: int, offset: tuple[float, float]) -> Self:
        """Returns the camera of the image after quarter turns about (0, 0) and then an offset."""
        parameters, width, height = self.projection_parameters, self.width, self.height
        for _ in range(clockwise_turns):
            parameters, width, height = self.projection.quarter_turn(parameters), height, width
        cx, cy = parameters[PRINCIPAL_POINT]
        moved = *parameters[FOCAL], cx + offset[0], cy + offset[1], *parameters[DISTORTION]
        return type(self)(self.model, width, height, self.camera_model.from_projection(moved))
