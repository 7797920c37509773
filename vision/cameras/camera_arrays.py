"""The intrinsics of a reconstruction's cameras, as arrays that the mapper refines.

Lengths are in mapper pixels: those of the image that was searched for features, measured from its
centre.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from slackwater.vision.arrays import Floats, Indices, Mask
from slackwater.vision.cameras.camera_model import CameraModel
from slackwater.vision.cameras.compiled import CameraModels, unproject_pixels


@dataclass(kw_only=True)
class Cameras:
    """Cameras, which photos may share. Each array but `of_photo` has a row for each camera."""

    models: CameraModels
    """The camera models that these cameras may have. All have the same parameter names."""
    of_photo: Indices
    """The camera of each photo."""
    model_index: Indices
    """The model of each camera, as an index into `models`."""
    parameters: Floats
    prior_focal: Floats
    """The focal length towards which bundle adjustment pulls."""
    focal_is_trusted: Mask
    """Whether `prior_focal` comes from EXIF, the user or a calibration, rather than a guess."""
    longer_side: Floats
    """The length of the image's longer side."""
    fixed_parameters: tuple[str, ...] = ()
    """The names of the parameters that keep their initial values."""
    model_is_fixed: bool = False
    """Whether the user chose the camera model, so that calibration must not try another."""

    @property
    def layout(self) -> CameraModel:
        """Any one of `models`, to look up which column of `parameters` holds what."""
        return self.models[0]

    @property
    def is_refined(self) -> Mask:
        """Whether each column of `parameters` may change."""
        return np.array([name not in self.fixed_parameters for name in self.layout.parameter_names])

    @property
    def focal_is_fixed(self) -> bool:
        return not self.is_refined[self.layout.focal].all()

    @property
    def focal(self) -> Floats:
        """Each camera's focal length, or fx where the model has two."""
        return self.parameters[:, 0].copy()

    def focal_of(self, photos: Indices | int) -> Floats:
        return np.asarray(self.parameters[self.of_photo[photos], 0])

    def set_focal(self, cameras: Indices | Mask | int, focal: Floats) -> None:
        self.parameters[cameras, self.layout.focal] = np.asarray(focal)[..., None]

    def scale_focal(self, cameras: Mask | int, factor: float) -> None:
        self.parameters[cameras, self.layout.focal] *= factor

    def rays(self, photos: Indices | int, xy: Floats) -> Floats:
        """Returns where the rays of (n, 2) pixels meet the plane z = 1."""
        camera = np.full(len(xy), self.of_photo[photos])
        return unproject_pixels(self.models, self.model_index, self.parameters, camera, xy)

    def copy(self) -> Self:
        return self.regrouped(self.of_photo)

    def regrouped(self, group_of_photo: Indices) -> Self:
        """Returns one camera for each group of photos: a copy of its first photo's camera."""
        _, first, of_photo = np.unique(group_of_photo, return_index=True, return_inverse=True)
        old = self.of_photo[first]
        return replace(
            self,
            of_photo=of_photo,
            model_index=self.model_index[old],
            parameters=self.parameters[old],
            prior_focal=self.prior_focal[old],
            focal_is_trusted=self.focal_is_trusted[old],
            longer_side=self.longer_side[old],
        )

    def with_own_camera_for(self, photos: Mask) -> Self:
        """Returns a copy in which each of the marked photos shares its camera with no other."""
        unused_groups = -1 - np.arange(len(photos))
        return self.regrouped(np.where(photos, unused_groups, self.of_photo))
