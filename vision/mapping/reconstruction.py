"""A model while it grows: all tracks, with the cameras and points that are known so far."""

import copy
from typing import Self

import numpy as np

from slackwater.vision.arrays import Floats, Indices, Mask, starts_of, sums_by
from slackwater.vision.cameras.lenses import Lenses
from slackwater.vision.geometry.similarity import Similarity

KEYPOINT_VARIANCE = 0.35**2  # of an observation that stays where it was found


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
        self.variance = np.full(len(xy), KEYPOINT_VARIANCE, np.float32)
        self.lenses = lenses
        self.rays = lenses.rays(photo, xy)
        self.rotations = np.tile(np.eye(3), (photos, 1, 1))
        """Camera from world. A point is at `rotation @ (point - centre)` in the camera."""
        self.centres = np.zeros((photos, 3))
        self.registered = np.zeros(photos, np.bool_)
        self.fixes = np.zeros((photos, 3))
        self.fix_deviations = np.full((photos, 3), np.inf)
        """How far from its fix each centre may lie, along each axis."""
        self.points = np.zeros((tracks, 3))
        self.colours = np.zeros((tracks, 3), np.uint8)
        self.sharpened = np.zeros(tracks, np.bool_)
        """The tracks that have been looked up in the pictures, and so have a colour."""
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

    def drop(self, photos: Mask | Indices) -> None:
        self.registered[photos] = False
        self.used &= self.registered[self.photo]
        self.recount()

    def move(self, new_from_old: Similarity) -> None:
        self.rotations = self.rotations @ new_from_old.rotation.T
        self.centres, self.points = new_from_old(self.centres), new_from_old(self.points)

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

    def sights(self, rows: Indices) -> tuple[Floats, Floats]:
        """The unit vector from each observation's camera to its point, and each track's sum."""
        tracks = self.track[rows]
        sight = self.points.take(tracks, axis=0) - self.centres.take(self.photo[rows], axis=0)
        sight /= np.sqrt(np.einsum("ij,ij->i", sight, sight))[:, None]
        return sight, sums_by(tracks, sight, len(self.points))

    def support(self, views: int = 2) -> Indices:
        """How many points each photo has that rest on at least so many views."""
        counted = self.used & (self.length[self.track] >= views)
        return np.bincount(self.photo[counted], minlength=len(self.registered))
