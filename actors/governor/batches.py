"""How many items go into a sequence, from what the sequences before it cost."""

import math

from slackwater.actors.governor.latency import LatencyEstimator
from slackwater.actors.messages.admission import SequenceStats

# Long enough to hide admission and commit; short enough to pause promptly and lose little.
TARGET_SEQUENCE_S = 0.2
MAX_GROWTH = 8  # the first few items may be unusually cheap


class Costs:
    """Those of one kind on one device."""

    def __init__(self) -> None:
        self.batch = 1
        """The items that fill a sequence of the target length."""
        self._steps = LatencyEstimator()
        self._overhead = LatencyEstimator()

    def observe(self, stats: SequenceStats, seconds: float, now: float) -> None:
        if stats.items:
            ceiling = max(MAX_GROWTH * stats.items, self.batch)
            fitting = stats.items * TARGET_SEQUENCE_S / seconds if seconds else ceiling
            self.batch = max(1, int(min(fitting, ceiling)))
        self._steps.observe(stats.busy_s / stats.steps, now)
        self._overhead.observe(max(0, seconds - stats.busy_s), now)

    def doubt(self, unused_since: float) -> None:
        self._steps.doubt(unused_since)
        self._overhead.doubt(unused_since)

    @property
    def overhead_s(self) -> float:
        return self._overhead.typical

    def duration_s(self, steps: int) -> float:
        """Of so many items, or slices of items. Their variations partly cancel."""
        spread = max(0, self._steps.safe - self._steps.typical)
        return self.overhead_s + steps * self._steps.typical + math.sqrt(steps) * spread

    def steps_within(self, seconds: float) -> int:
        if not self._steps.typical:
            return int(seconds > self.overhead_s)
        steps = max(0, int((seconds - self.overhead_s) / self._steps.typical))
        while steps and self.duration_s(steps) > seconds:
            steps -= 1
        return steps
