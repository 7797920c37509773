"""Weakly-hard budgets (Bernat, Burns and Llamosí, 2001): misses in a window, and in a row."""

from slackwater.actors.terms.streams import MissBudget


class WeaklyHard:
    def __init__(self, budget: MissBudget) -> None:
        self.budget = budget
        self._misses = 0
        """A bit for each of the last samples, the newest lowest."""
        self._in_a_row = 0
        self.breaches = 0
        """Samples at which the budget was broken."""

    def misses_in_last(self, samples: int) -> int:
        return (self._misses & ((1 << samples) - 1)).bit_count()

    @property
    def broken(self) -> bool:
        limit = self.budget.max_consecutive
        too_long = limit is not None and self._in_a_row > limit
        return too_long or self._misses.bit_count() > self.budget.max_misses

    def record(self, *, missed: bool, samples: int = 1) -> None:
        window = self.budget.window
        for _ in range(min(samples, window)):
            self._misses = (self._misses << 1 | missed) & ((1 << window) - 1)
            self._in_a_row = self._in_a_row + 1 if missed else 0
            self.breaches += self.broken
        # Once the window is full of one outcome, more of it changes nothing but the count.
        self.breaches += self.broken * max(0, samples - window)
