"""A similarity transform of 3D points: scale, rotation and translation."""

from typing import NamedTuple, Self

import numpy as np

from slackwater.vision.arrays import Floats


class Similarity(NamedTuple):
    scale: float
    rotation: Floats
    translation: Floats

    def __call__(self, points: Floats) -> Floats:
        return points @ (self.scale * self.rotation.T) + self.translation

    @classmethod
    def fit(cls, rotation: Floats, sources: Floats, targets: Floats, weights: Floats) -> Self:
        """Finds the scale and translation for a known rotation (Horn 1987).

        The transformed (n, 3) `sources` have the same weighted centroid and spread as `targets`.
        """
        source, target = (np.average(each, 0, weights) for each in (sources, targets))
        before, after = (weights @ np.square(each) for each in (sources - source, targets - target))
        scale = float(np.sqrt(after.sum() / before.sum()))
        return cls(scale, rotation, target - scale * rotation @ source)
