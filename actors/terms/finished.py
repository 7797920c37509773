"""What *finished* means for a call whose end nobody saw.

A backend's counter is an aggregate: it can prove that nothing is running, never that one call
ended. So it must reach the baseline plus every call that it is to count, and then all of the
model's held credits end together.
"""

from typing import Literal

import msgspec

Verdict = Literal["all finished", "not yet", "foreign calls"]

COUNT_DEADLINE_S = 1.0  # for a reading of the counter; the model's calls may be waiting for it


class Count(msgspec.Struct, frozen=True):
    """A backend's account of one model."""

    finished: int
    """Calls that have ended, well or badly, since the counter was last reset."""
    uptime_s: float | None = None
    """The counter was last reset at most this long ago, if the backend can tell."""


class Proof:
    """It holds for as long as we are the model's only caller, and the counter is not reset."""

    def __init__(self, baseline: int, taken_at: float) -> None:
        self.taken_at = taken_at
        self.target = baseline

    def dispatched(self) -> None:
        self.target += 1

    def uncounted(self) -> None:
        """A dispatched call never reached the backend, or is of a sort that it does not count."""
        self.target -= 1

    def judge(self, finished: int) -> Verdict:
        """Against the target as of now: a call dispatched since the reading may be in it."""
        if finished > self.target:
            return "foreign calls"
        return "all finished" if finished == self.target else "not yet"
