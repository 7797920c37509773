"""A model with its arrays loaded and its photos named, as each writer takes it."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from slackwater.kinds.builtin.mapping.results import Camera, Model


@dataclass(frozen=True)
class LoadedModel:
    """The arrays are those that `Model` describes."""

    names: list[str]
    cameras: list[Camera]
    reprojection_px: float
    camera_of_photo: NDArray[np.int32]
    camera_from_world: NDArray[np.float64]
    points: NDArray[np.float64]
    colours: NDArray[np.uint8]
    point_index: NDArray[np.int32]
    photo_index: NDArray[np.int32]
    xy: NDArray[np.float64]
    error_px: NDArray[np.float32]

    @classmethod
    def of(cls, model: Model, arrays: Mapping[str, NDArray[Any]], names: list[str]) -> Self:
        return cls(
            names,
            model.cameras,
            model.reprojection_px,
            arrays["camera_of_photo"],
            arrays["camera_from_world"],
            arrays["points"],
            arrays["colours"],
            arrays["point_index"],
            arrays["photo_index"],
            arrays["xy"],
            arrays["error_px"],
        )

    def centres(self) -> NDArray[np.float64]:
        """(n, 3): where each photo was taken."""
        rotations, shifts = np.split(self.camera_from_world, [3], axis=2)
        return np.asarray(-(rotations.mT @ shifts)[:, :, 0])

    def by_point(self) -> tuple[NDArray[np.intp], NDArray[np.float64]]:
        """Each point's number of observations, and their mean error."""
        return self._tally(self.point_index, len(self.points))

    def by_photo(self) -> tuple[NDArray[np.intp], NDArray[np.float64]]:
        """Each photo's number of observations, and their mean error."""
        return self._tally(self.photo_index, len(self.names))

    def _tally(
        self, index: NDArray[np.int32], length: int
    ) -> tuple[NDArray[np.intp], NDArray[np.float64]]:
        counts = np.bincount(index, minlength=length)
        return counts, np.bincount(index, self.error_px, length) / np.maximum(counts, 1)
