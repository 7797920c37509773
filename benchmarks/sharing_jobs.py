"""Inputs for the matcher that need no photos, in a module that workers can import."""

import itertools

import slackwater
from slackwater.kinds.features.results import Features
from slackwater.kinds.pairs.results import Candidates, pair_key

FEATURES = 8192


class Noise(slackwater.Job):
    photos: int

    def plan(self, inputs):
        return [slackwater.Item(f"{number:064x}", number) for number in range(self.photos)]

    def run(self, work):
        import numpy as np

        values = np.random.default_rng(work.value(int)).integers(0, 16, (FEATURES, 128), np.uint8)
        arrays = work.save(descriptors=values)
        return Features(
            method="sift", count=FEATURES, width=1, height=1, pixel_size=1, arrays=arrays
        )


class AllPairs(slackwater.Job):
    def plan(self, inputs):
        return [slackwater.Item("", inputs.keys("features"))]

    def run(self, work):
        pairs = itertools.combinations(work.value(list[str]), 2)
        return Candidates([pair_key(*pair) for pair in pairs])


KINDS = [
    slackwater.Kind("noise", 1, Noise.rebuild),
    slackwater.Kind("all_pairs", 1, AllPairs.rebuild),
]
