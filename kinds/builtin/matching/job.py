"""The matcher's job: one item for each candidate pair."""

from __future__ import annotations

import functools
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Annotated

from msgspec import Meta

from slackwater.errors import UsageError
from slackwater.kinds.builtin.matching.results import Matches
from slackwater.kinds.builtin.pairs.results import Candidates, photos_of
from slackwater.kinds.contract import MIB, DevicePolicy, Estimate, Inputs, Item, Job, Pause, Work

if TYPE_CHECKING:
    from slackwater.kinds.builtin.matching.batches import BatchMatcher

# Memory for the cache of descriptors (65 MiB), and for loading numba or a GPU driver.
MEMORY_BYTES = 192 * MIB
MAX_BATCH = 64  # enough pairs to keep a large GPU busy


class MatchPairs(Job):
    """Matches each pair's features. It needs `pairs` in `after=`, and `features` in `each=`."""

    revision = 1

    device: DevicePolicy = "auto"
    """The device never changes the result. Under `auto`, the CPU takes over if the GPU fails."""
    ratio: Annotated[float, Meta(gt=0, le=1)] = 0.8
    """The nearest neighbour must be closer than this share of the second nearest (Lowe 2004)."""
    guided_ratio: Annotated[float, Meta(gt=0, le=1)] | None = None
    """If given, the matches that pass only this looser ratio are kept for guided matching."""

    def plan(self, inputs: Inputs) -> Iterator[Item]:
        chosen = inputs.results("pairs", Candidates).values()
        pairs = {pair for candidates in chosen for pair in candidates.pairs}
        position = {photo: index for index, photo in enumerate(inputs.keys("features"))}
        if unknown := {photo for pair in pairs for photo in photos_of(pair)} - position.keys():
            raise UsageError(
                f"a pair names photo {min(unknown)}, which has no features: "
                "pass the features that the pairs were chosen from"
            )

        def later_photo_first(pair: str) -> list[int]:
            return sorted((position[photo] for photo in photos_of(pair)), reverse=True)

        # Features are extracted in order of `position`. So pairs sorted by their later photo can
        # start before extraction ends, and consecutive pairs share a cached photo.
        for pair in sorted(pairs, key=later_photo_first):
            yield Item(pair, needs=[("features", photo) for photo in photos_of(pair)])

    def estimate(self) -> Estimate:
        return Estimate(
            memory_bytes=MEMORY_BYTES, max_batch=MAX_BATCH, device=self.device, uses_batch=True
        )

    def identity(self, item: Item) -> object:
        return self.ratio, self.guided_ratio, item.key

    def warm_up(self, work: Work) -> None:
        self._matcher.warm_up(work)

    def run_batch(self, batch: Sequence[Work]) -> Iterator[Matches | type[Pause]]:
        return self._matcher.match(batch)

    @functools.cached_property
    def _matcher(self) -> BatchMatcher:
        from slackwater.kinds.builtin.matching.batches import BatchMatcher

        return BatchMatcher(self.ratio, self.guided_ratio, may_fall_back=self.device == "auto")
