"""Checks weakly-hard constraints (Bernat, Burns and Llamosí, 2001) on a stream's samples.

Such a constraint allows at most m misses in any k consecutive samples.
"""

from slackwater.actors.terms.streams import MissBudget


class WeaklyHard:
    """Tracks the misses in a sliding window, and those in a row, against a `MissBudget`."""

    def __init__(self, budget: MissBudget) -> None:
        self.budget = budget
        self._miss_bits = 0
        """One bit for each sample in the window, set for a miss. The newest is the lowest bit."""
        self._consecutive_misses = 0
        self.breaches = 0
        """The number of samples at which the budget was violated."""

    def misses_in_last(self, samples: int) -> int:
        return (self._miss_bits & ((1 << samples) - 1)).bit_count()

    @property
    def is_violated(self) -> bool:
        limit = self.budget.max_consecutive
        if limit is not None and self._consecutive_misses > limit:
            return True
        return self._miss_bits.bit_count() > self.budget.max_misses

    def record(self, *, missed: bool, samples: int = 1) -> None:
        """Adds a run of samples that all have the same outcome."""
        window = self.budget.window
        for _ in range(min(samples, window)):
            self._miss_bits = (self._miss_bits << 1 | missed) & ((1 << window) - 1)
            self._consecutive_misses = self._consecutive_misses + 1 if missed else 0
            if self.is_violated:
                self.breaches += 1
        # Once the window is full of one outcome, more of it changes nothing but `breaches`.
        if samples > window and self.is_violated:
            self.breaches += samples - window
