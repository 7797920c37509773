"""The `matcher.run` kind: one item for each candidate pair."""

from collections.abc import Iterator, Sequence
from typing import Annotated

from msgspec import Meta

from slackwater.kinds.contract import MIB, DevicePolicy, Estimate, Inputs, Item, Job, Work
from slackwater.kinds.features.results import Features
from slackwater.kinds.matching.results import Matches
from slackwater.kinds.pairs.results import Candidates, photos_of


class MatchPairs(Job):
    """Matches the features of each pair. Wire it with `after=` pairs and `each=` features."""

    revision = 1

    device: DevicePolicy = "auto"
    ratio: Annotated[float, Meta(gt=0, le=1)] = 0.8
    """The nearest neighbour must be closer than this share of the second nearest."""

    def plan(self, inputs: Inputs) -> Iterator[Item]:
        chosen = inputs.results("pairs", Candidates).values()
        for pair in sorted({pair for candidates in chosen for pair in candidates.pairs}):
            yield Item(pair, needs=[("features", photo) for photo in photos_of(pair)])

    def estimate(self, items: Sequence[Item]) -> Estimate:
        return Estimate(memory_bytes=128 * MIB)

    def identity(self, item: Item) -> object:
        return self.ratio, item.key

    def run(self, work: Work) -> Matches:
        from slackwater.kinds.matching.cpu import Layout, search
        from slackwater.kinds.matching.descriptors import Descriptors
        from slackwater.kinds.matching.neighbours import mutual_matches

        first, second = (work.input("features", photo, Features) for photo in photos_of(work.key))
        found = search(*(Layout(Descriptors(work.load(each.arrays)["descriptors"])) for each in (first, second)))
        indices = mutual_matches(found, self.ratio, squared=first.method != "orb")
        return Matches(len(indices), work.save(indices=indices))
