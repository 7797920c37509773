"""A model while it grows: all tracks, with the cameras and points that are known so far."""

import copy
from typing import Self

import numpy as np

from slackwater.kinds.mapping.arrays import Floats, Indices, starts_of
from slackwater.kinds.mapping.lenses import Lenses


class Bundle:
    """n photos, t tracks, and m observations that are ordered by track, then photo."""

    def __init__(self, starts: Indices, photo: Indices, xy: Floats, lenses: Lenses) -> None:
        photos, tracks = len(lenses.of_photo), len(starts) - 1
        self.starts = starts
        self.photo = photo
        self.track = np.repeat(np.arange(tracks), np.diff(starts))
        self._by_photo = np.argsort(photo, kind="stable")
        self._photo_starts = starts_of(np.bincount(photo, minlength=photos))

        self.xy = xy
        self.weight = np.ones(len(xy))
        self.lenses = lenses
        self.rays = lenses.rays(photo, xy)
        self.rotations = np.tile(np.eye(3), (photos, 1, 1))
        """Camera from world. A point is at `rotation @ (point - centre)` in the camera."""
        self.centres = np.zeros((photos, 3))
        self.registered = np.zeros(photos, np.bool_)
        self.points = np.zeros((tracks, 3))
        self.used = np.zeros(len(xy), np.bool_)
        """The observations that their track's point rests on."""
        self.length = np.zeros(tracks, np.intp)
        """How many those are. A track without a point has 0."""
        self.visible = np.zeros(photos, np.intp)
        """How many tracks with a point each photo has, registered or not."""

    def copy(self) -> Self:
        other = copy.copy(self)
        for name, value in vars(self).items():
            if name not in ("starts", "photo", "track", "_by_photo", "_photo_starts"):
                setattr(other, name, value.copy())
        return other

    def seen_by(self, photo: int) -> Indices:
        """The photo's observations."""
        return self._by_photo[self._photo_starts[photo] : self._photo_starts[photo + 1]]

    def place(self, photo: int, rotation: Floats, centre: Floats) -> None:
        self.rotations[photo], self.centres[photo], self.registered[photo] = rotation, centre, True

    def refresh_rays(self) -> None:
        """Call it when lenses or positions have changed."""
        self.rays = self.lenses.rays(self.photo, self.xy)

    def recount(self) -> None:
        """Call it when observations have been put out of use."""
        self.length = np.bincount(self.track[self.used], minlength=len(self.points))
        self.length[self.length < 2] = 0
        has_point = self.length[self.track] > 0
        self.used &= has_point
        self.visible = np.bincount(self.photo[has_point], minlength=len(self.registered))

    def support(self) -> Indices:
        """How many observations of each photo are in use."""
        return np.bincount(self.photo[self.used], minlength=len(self.registered))
