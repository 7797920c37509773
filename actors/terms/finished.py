"""Defines *finished* for a call whose reply never came.

A backend may keep a counter of each model's finished calls. The counter can prove that no call is
running, but not that one particular call has ended. Its *baseline* is its value while no call was
running, and its *target* is the baseline plus the calls sent since then. When the counter reaches
the target, all of the model's unanswered calls are finished.
"""

from typing import Literal

import msgspec

Verdict = Literal["all finished", "not yet", "foreign calls"]
"""What a reading shows. "foreign calls" means that another client is calling the model too."""

COUNT_DEADLINE_S = 1.0  # to read a counter; short, since new calls may be held back meanwhile


class Count(msgspec.Struct, frozen=True):
    """A reading of a backend's counter for one model, as its `count` method returns it."""

    finished: int
    """The number of calls that have succeeded or failed since the counter was last reset."""
    uptime_s: float | None = None
    """An upper bound on the time since the last reset, or None if the backend cannot tell."""


class Proof:
    """The proof that none of this runtime's calls to a model is running: a target for its counter.

    The target is valid while the model has no other caller and the counter is not reset.
    """

    def __init__(self, baseline: int, taken_at: float) -> None:
        self.taken_at = taken_at
        """When the baseline was read."""
        self.target = baseline

    def dispatched(self) -> None:
        """Adds a call that is being sent to the backend."""
        self.target += 1

    def uncounted(self) -> None:
        """Removes a call that the counter will not include, such as one that never arrived."""
        self.target -= 1

    def judge(self, finished: int) -> Verdict:
        """Compares a reading of the counter with the target as it is now.

        The reading may include a call that was dispatched after the reading was requested, so the
        target of that earlier moment would be too low.
        """
        if finished > self.target:
            return "foreign calls"
        return "all finished" if finished == self.target else "not yet"
