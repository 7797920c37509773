"""Defines *finished* for a call whose reply never came.

A backend's counter is an aggregate: it can prove that nothing is running, never that one call
ended. So it must reach its baseline plus every counted call since then, and at that point all of
the model's unanswered calls are finished together.
"""

from typing import Literal

import msgspec

Verdict = Literal["all finished", "not yet", "foreign calls"]

COUNT_DEADLINE_S = 1.0  # for a reading of the counter; the model's calls may be waiting for it


class Count(msgspec.Struct, frozen=True):
    """A reading of a backend's counter for one model, as its `count` method returns it."""

    finished: int
    """The number of calls that have succeeded or failed since the counter was last reset."""
    uptime_s: float | None = None
    """An upper bound on the time since the last reset, or None if the backend cannot tell."""


class Proof:
    """The value at which a model's counter proves that none of this runtime's calls is running.

    The proof is valid while the model has no other caller and the counter is not reset.
    """

    def __init__(self, baseline: int, taken_at: float) -> None:
        self.taken_at = taken_at
        self.target = baseline

    def dispatched(self) -> None:
        """Adds a call that is being sent to the backend."""
        self.target += 1

    def uncounted(self) -> None:
        """Removes a call that never reached the backend, or that the backend does not count."""
        self.target -= 1

    def judge(self, finished: int) -> Verdict:
        """Compares a reading with the current target.

        The target from when the reading was requested would be wrong, since a call that was
        dispatched after that may already be in the reading.
        """
        if finished > self.target:
            return "foreign calls"
        return "all finished" if finished == self.target else "not yet"
