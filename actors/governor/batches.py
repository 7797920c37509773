"""Sizes sequences from the measured cost of earlier ones of the same `Workload`."""

import math

from slackwater.actors.governor.latency import LatencyEstimator
from slackwater.actors.messages.admission import SequenceStats

# Long enough to amortise admission and commit. Short enough that a task pauses promptly, and that
# a crash loses little work.
TARGET_SEQUENCE_S = 0.2
# The largest factor from one batch size to the next, since the first items may be unusually cheap.
MAX_BATCH_GROWTH = 8


class CostModel:
    """Models a sequence's duration as a fixed overhead plus a time for each step.

    A step is an item, or the part of an item between two points at which its job can pause.
    """

    def __init__(self) -> None:
        self.batch = 1
        """The number of items that take about `TARGET_SEQUENCE_S`."""
        self._step = LatencyEstimator()
        self._overhead = LatencyEstimator()

    @property
    def overhead_s(self) -> float:
        return self._overhead.typical

    def observe(self, stats: SequenceStats, seconds: float, now: float) -> None:
        """Learns from a sequence that took `seconds` in all, including its overhead."""
        if stats.items:
            ceiling = max(MAX_BATCH_GROWTH * stats.items, self.batch)
            fitting = stats.items * TARGET_SEQUENCE_S / seconds if seconds else ceiling
            self.batch = max(1, int(min(fitting, ceiling)))
        self._step.observe(stats.busy_s / stats.steps, now)
        self._overhead.observe(max(0, seconds - stats.busy_s), now)

    def reset_for_probe(self, unused_since: float) -> None:
        """Makes the estimates optimistic, so that one sequence can run as a probe and be measured.

        An estimate that has had a measurement since `unused_since` is kept.
        """
        self._step.reset_for_probe(unused_since)
        self._overhead.reset_for_probe(unused_since)

    def duration_s(self, steps: int) -> float:
        """A duration that a sequence with this number of steps rarely exceeds."""
        # The steps' deviations partly cancel, so the margin grows with the square root of `steps`.
        margin = max(0, self._step.safe - self._step.typical)
        return self.overhead_s + steps * self._step.typical + math.sqrt(steps) * margin

    def steps_within(self, seconds: float) -> int:
        """The most steps that fit into `seconds`. At most one, until a step has been measured."""
        if not self._step.typical:
            return 1 if seconds > self.overhead_s else 0
        steps = max(0, int((seconds - self.overhead_s) / self._step.typical))
        while steps and self.duration_s(steps) > seconds:
            steps -= 1
        return steps
