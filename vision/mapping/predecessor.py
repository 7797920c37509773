"""A stored model, as the start of one with other photos and as the frame that this one keeps."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from slackwater.kinds.builtin.mapping.results import Origin
from slackwater.vision.arrays import Floats, Indices, Mask
from slackwater.vision.cameras.lenses import FOCAL
from slackwater.vision.geometry.rotations import nearest_rotation
from slackwater.vision.geometry.similarity import Similarity
from slackwater.vision.mapping.reconstruction import Bundle
from slackwater.vision.mapping.triangulation import triangulate

MIN_SHARED_PHOTOS = 2  # one photo carries no scale


class Predecessor(NamedTuple):
    """Each array has a row for each of the stored photos that remain."""

    photos: Indices
    rotations: Floats
    centres: Floats
    camera: Indices
    lenses: Floats
    fisheye: Mask
    origin: Origin | None

    def shares(self, photos: Mask) -> int:
        return int(photos[self.photos].sum())

    def resume(self, blank: Bundle, scene: Mask) -> Bundle:
        """Its cameras within `scene`, and the points that they give today's tracks."""
        bundle, groups = blank.copy(), blank.lenses.of_photo
        # A new photo starts with the lens of an old one that it may share it with.
        camera_of_group = np.arange(groups.max() + 1) + self.camera.max() + 1
        camera_of_group[groups[self.photos]] = self.camera
        cameras = camera_of_group[groups]
        cameras[self.photos] = self.camera
        lenses = bundle.lenses = blank.lenses.regrouped(cameras)
        own = lenses.of_photo[self.photos]
        lenses.values[own], lenses.fisheye[own] = self.lenses, self.fisheye
        guessed = own[~lenses.stated[own]]
        lenses.expected_focal[guessed] = lenses.values[guessed, FOCAL]
        bundle.rotations[self.photos], bundle.centres[self.photos] = self.rotations, self.centres
        bundle.registered[self.photos] = scene[self.photos]
        bundle.refresh_rays()
        triangulate(bundle)
        return bundle

    def frame_from(self, bundle: Bundle) -> Similarity:
        shared = bundle.registered[self.photos]
        photos = self.photos[shared]
        # Orientations fix the roll around a straight track, which centres do not.
        rotation = nearest_rotation((self.rotations[shared].mT @ bundle.rotations[photos]).sum(0))
        centres = bundle.centres[photos]
        return Similarity.fit(rotation, centres, self.centres[shared], np.ones(len(photos)))


def closest(predecessors: Sequence[Predecessor], photos: Mask) -> Predecessor | None:
    """The one that has the most of these photos, if it has enough."""
    related = [each for each in predecessors if each.shares(photos) >= MIN_SHARED_PHOTOS]
    return max(related, key=lambda each: each.shares(photos), default=None)
