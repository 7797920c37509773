"""The `candidate_pair.generate` kind."""

from collections.abc import Iterator
from itertools import combinations

from slackwater.kinds.contract import Inputs, Item, Job, Work
from slackwater.kinds.features.results import Features
from slackwater.kinds.pairs.results import Candidates, pair_key
from slackwater.kinds.photos.results import Skipped


class GeneratePairs(Job):
    """Chooses the pairs to match. Wire it with `after=` photos and features."""

    revision = 1

    def plan(self, inputs: Inputs) -> Iterator[Item]:
        features = inputs.results("features", Features | Skipped)  # type: ignore[arg-type,var-annotated]
        yield Item("", sorted(key for key, each in features.items() if isinstance(each, Features)))

    def run(self, work: Work) -> Candidates:
        return Candidates([pair_key(*pair) for pair in combinations(work.value(list[str]), 2)])
