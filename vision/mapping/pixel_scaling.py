"""Converts between the full-size pixels of photos and mapper pixels.

Mapper pixels are those of the image that was searched for features, measured from its centre. One
threshold then suits photos of every size.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from slackwater.vision.arrays import Floats, Indices
from slackwater.vision.cameras.camera import Camera
from slackwater.vision.cameras.camera_arrays import Cameras
from slackwater.vision.cameras.models import first_model_for
from slackwater.vision.cameras.projection import DISTORTION, FOCAL, PRINCIPAL_POINT
from slackwater.vision.mapping.inputs import PhotoMetadata
from slackwater.vision.two_view.photo_pair import PhotoPair


class PixelScaling:
    def __init__(self, photos: Sequence[PhotoMetadata]) -> None:
        self._photos = photos
        self._centres = np.array([(photo.width, photo.height) for photo in photos]) / 2
        self.pixel_sizes = np.array([photo.pixel_size for photo in photos])
        """Each photo's full-size pixels per mapper pixel."""

    def xy_to_mapper(self, photos: Indices, xy: NDArray[Any]) -> Floats:
        centres = self._centres.take(photos, axis=0)
        return np.asarray((xy - centres) / self.pixel_sizes[photos, None])

    def xy_to_full(self, photos: Indices, xy: Floats) -> Floats:
        return np.asarray(xy * self.pixel_sizes[photos, None] + self._centres[photos])

    def pair_to_mapper(self, pair: PhotoPair) -> PhotoPair:
        full_from_first, full_from_second = map(self._full_from_mapper, pair.photos)
        left = np.linalg.inv(full_from_second) if pair.is_planar else full_from_second.T
        return pair._replace(
            sample=self.xy_to_mapper(np.array(pair.photos), pair.sample),
            matrix=left @ pair.matrix @ full_from_first,
        )

    def parameters_to_mapper(self, photos: Indices, parameters: Floats) -> Floats:
        """Converts a projection's parameters, which have one row for each of the photos."""
        focal = parameters[:, FOCAL] / self.pixel_sizes[photos, None]
        principal_point = self.xy_to_mapper(photos, parameters[:, PRINCIPAL_POINT])
        return np.column_stack([focal, principal_point, parameters[:, DISTORTION]])

    def camera_to_full(self, cameras: Cameras, photo: int) -> Camera:
        """Returns the photo's camera in full-size pixels, in the named or the simplest model."""
        values, given = cameras.parameters[photo], self._photos[photo]
        focal = values[FOCAL] * self.pixel_sizes[photo]
        cx, cy, _ = self._full_from_mapper(photo) @ [*values[PRINCIPAL_POINT], 1]
        parameters = tuple(map(float, (*focal, cx, cy, *values[DISTORTION])))
        if given.intrinsics:
            model = given.intrinsics.camera_model
        else:
            projection = cameras.projections[cameras.projection_index[cameras.of_photo[photo]]]
            model = first_model_for(projection, parameters)
        return Camera(model.name, given.width, given.height, model.from_projection(parameters))

    def _full_from_mapper(self, photo: int) -> Floats:
        size, (x, y) = self.pixel_sizes[photo], self._centres[photo]
        return np.array([[size, 0, x], [0, size, y], [0, 0, 1]])
