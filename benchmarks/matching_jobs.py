"""Jobs that feed the matcher with random descriptors, in a module that workers can import."""

import hashlib
import itertools
from collections.abc import (
    Iterable,
)
from typing import Any

import numpy as np
from numpy.typing import NDArray

import slackwater
from slackwater.kinds.builtin.features.results import Features
from slackwater.kinds.builtin.pairs.results import Candidates, pair_key


def seeded_descriptors(photo: int, count: int) -> NDArray[np.uint8]:
    return np.random.default_rng(photo).integers(0, 16, (count, 128), np.uint8)


class RandomFeatures(slackwater.Job):
    photos: int
    features: int

    def plan(self, inputs: slackwater.Inputs) -> Iterable[slackwater.Item]:
        return [slackwater.Item(f"{number:064x}", number) for number in range(self.photos)]

    def run(self, work: slackwater.Work) -> Features:
        arrays = work.save(descriptors=seeded_descriptors(work.value(int), self.features))
        return Features(
            method="sift", count=self.features, width=1, height=1, pixel_size=1, arrays=arrays
        )


class AllPairs(slackwater.Job):
    def plan(self, inputs: slackwater.Inputs) -> Iterable[slackwater.Item]:
        return [slackwater.Item("", inputs.keys("features"))]

    def run(self, work: slackwater.Work) -> Candidates:
        pairs = itertools.combinations(work.value(list[str]), 2)
        return Candidates([pair_key(*pair) for pair in pairs])


KINDS = [
    slackwater.Kind("noise", 1, RandomFeatures.rebuild),
    slackwater.Kind("all_pairs", 1, AllPairs.rebuild),
]


async def submit_inputs(runtime: slackwater.Runtime, photos: int, features: int) -> dict[str, Any]:
    inputs = {"features": await runtime.submit("noise", {"photos": photos, "features": features})}
    return {"each": inputs, "after": {"pairs": await runtime.submit("all_pairs", after=inputs)}}


async def match(
    runtime: slackwater.Runtime, inputs: dict[str, Any], device: str, ratio: float
) -> str:
    """Runs the matching task, and returns a digest of all its matches."""
    task = await runtime.submit("matcher.run", {"device": device, "ratio": ratio}, **inputs)
    return hashlib.sha256(repr(await task.result()).encode()).hexdigest()[:8]
