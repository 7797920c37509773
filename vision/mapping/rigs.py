"""Rigs: groups of photos that share one centre, and whose rotations to each other are known.

The views of a panorama are a rig. Any other photo counts as a rig of its own.
"""

from collections.abc import Sequence
from typing import Self

import numpy as np

from slackwater.vision.arrays import Floats, Indices, Mask
from slackwater.vision.mapping.inputs import PhotoMetadata
from slackwater.vision.mapping.normal_equations import POSE_SIZE
from slackwater.vision.mapping.reduced_system import Entries


class Rigs:
    def __init__(self, of_photo: Indices, camera_from_rig: Floats) -> None:
        self.of_photo = of_photo
        """Each photo's rig, as the index of that rig's first photo."""
        self._camera_from_rig = camera_from_rig

    @classmethod
    def of(cls, photos: Sequence[PhotoMetadata]) -> Self:
        first: dict[str, int] = {}
        of_photo, camera_from_rig = np.arange(len(photos)), np.tile(np.eye(3), (len(photos), 1, 1))
        for index, photo in enumerate(photos):
            if photo.rig:
                of_photo[index] = first.setdefault(photo.rig.key, index)
                camera_from_rig[index] = photo.rig.camera_from_rig
        return cls(of_photo, camera_from_rig)

    @classmethod
    def none(cls, photo_count: int) -> Self:
        return cls(np.arange(photo_count), np.tile(np.eye(3), (photo_count, 1, 1)))

    def count(self, photos: Mask) -> int:
        """The number of rigs among these photos, which is that of their independent poses."""
        return int(np.count_nonzero(np.bincount(self.of_photo[photos])))

    def whole(self, photos: Mask | Indices | int) -> Mask:
        """Marks these photos, and the others of their rigs."""
        has_one = np.zeros(len(self.of_photo), np.bool_)
        has_one[self.of_photo[photos]] = True
        return has_one[self.of_photo]

    def totals(self, values: Floats | Indices) -> Floats:
        """Returns for each photo the sum of its rig's values."""
        return np.asarray(np.bincount(self.of_photo, values)[self.of_photo], float)

    def best_views(self, scores: Indices) -> Indices:
        """Returns for each photo the one with the highest score in its rig."""
        return self._last_of_rig(np.argsort(scores, kind="stable"))

    def pooled(self, shared_points: Indices) -> Indices:
        """Moves each rig's counts of shared points, (n, n), to its photo that sees the most."""
        best = self.best_views(shared_points.diagonal())
        rows, columns = np.nonzero(shared_points)
        pooled = np.zeros_like(shared_points)
        np.add.at(pooled, (best[rows], best[columns]), shared_points[rows, columns])
        return pooled

    def rig_from_world(self, photos: Indices, rotations: Floats) -> Floats:
        """Returns the rotations of these photos' rigs, given the rotations of all photos."""
        return np.asarray(self._camera_from_rig[photos].mT @ rotations[photos])

    def follow(self, leaders: Indices, rotations: Floats, centres: Floats) -> None:
        """Moves the other photos of the leaders' rigs, in place, to where the leaders put them."""
        leader = self._last_of_rig(leaders)
        follows = (leader >= 0) & (leader != np.arange(len(leader)))
        leader = leader[follows]
        rotations[follows] = self._camera_from_rig[follows] @ self.rig_from_world(leader, rotations)
        centres[follows] = centres[leader]

    def jacobian(self, photos: Indices, other_unknowns: int) -> Entries | None:
        """Returns the derivatives of these photos' poses by their rigs'. None if no two share one.

        A pose changes by a rotation about its own axes, and a shift of its centre. The other
        unknowns follow the poses, and stay as they are.
        """
        rigs, rig = np.unique(self.of_photo[photos], return_inverse=True)
        if len(rigs) == len(photos):
            return None
        blocks = np.tile(np.eye(POSE_SIZE), (len(photos), 1, 1))
        blocks[:, :3, :3] = self._camera_from_rig[photos]
        photo, row, column = np.nonzero(blocks)
        others = np.arange(other_unknowns)
        photo_unknowns, rig_unknowns = POSE_SIZE * len(photos), POSE_SIZE * len(rigs)
        return Entries(
            (photo_unknowns + other_unknowns, rig_unknowns + other_unknowns),
            np.append(POSE_SIZE * photo + row, photo_unknowns + others),
            np.append(POSE_SIZE * rig[photo] + column, rig_unknowns + others),
            np.append(blocks[photo, row, column], np.ones(other_unknowns)),
        )

    def _last_of_rig(self, photos: Indices) -> Indices:
        """Returns for each photo the last of the given ones that is in its rig, or else -1."""
        last = np.full(len(self.of_photo), -1)
        last[self.of_photo[photos]] = photos
        return last[self.of_photo]
