"""A change of frame that keeps shapes."""

from typing import NamedTuple, Self

import numpy as np

from slackwater.vision.arrays import Floats


class Similarity(NamedTuple):
    scale: float
    rotation: Floats
    shift: Floats

    def __call__(self, points: Floats) -> Floats:
        return points @ (self.scale * self.rotation.T) + self.shift

    @classmethod
    def fit(cls, rotation: Floats, sources: Floats, targets: Floats, weights: Floats) -> Self:
        """With this rotation, gives (n, 3) sources the targets' middle and spread (Horn 1987)."""
        source, target = (np.average(each, 0, weights) for each in (sources, targets))
        before, after = (weights @ np.square(each) for each in (sources - source, targets - target))
        scale = float(np.sqrt(after.sum() / before.sum()))
        return cls(scale, rotation, target - scale * rotation @ source)
