"""Counts the failed attempts of a task's items, and decides what follows each failure.

An item is identified by its position in the plan. It is exhausted once it has no attempts left.
"""

from typing import NamedTuple

from msgspec.structs import replace

from slackwater.actors.messages.tasks import FailedAttempts
from slackwater.kinds.worker.failure import Failure

MAX_ATTEMPTS = 3
FIRST_BACKOFF_S = 0.1
BACKOFF_GROWTH = 4
# With this many exhausted items the fault is probably in the job, so the task fails without running
# its other items.
MAX_EXHAUSTED_ITEMS = 4
PLANNING = -1  # used as the position of a task's planning, since the task has no items yet


class RetryDecision(NamedTuple):
    requeue: bool
    """Whether the item is queued again. If its task fails too, it runs only after `Task.retry`."""
    backoff_s: float = 0.0
    task_failure: Failure | None = None
    """Set if the whole task fails now."""


class RetryState:
    """One task's failed attempts. They are stored, so that restarts do not retry without end."""

    def __init__(self) -> None:
        self._by_position: dict[int, FailedAttempts] = {}
        self._changes: dict[int, FailedAttempts] | None = {}

    def restore(self, stored: dict[int, FailedAttempts]) -> list[int]:
        """Takes over the stored records, and returns the positions that may be tried again."""
        self._by_position = stored
        return [position for position, failed in stored.items() if failed.attempts < MAX_ATTEMPTS]

    def exhausted(self) -> dict[int, Failure]:
        """Returns the last failure of each item that has no attempts left, by position."""
        return {
            position: failed.failure
            for position, failed in self._by_position.items()
            if failed.attempts >= MAX_ATTEMPTS and position != PLANNING
        }

    def record_failure(self, position: int, failure: Failure) -> RetryDecision:
        # A "crash" is an unexpected exception or a lost worker. Any other fault is an error that
        # the job has raised on purpose, so another attempt would not help.
        if failure.fault != "crash":
            return RetryDecision(requeue=True, task_failure=failure)
        before = self._by_position.get(position)
        attempts = before.attempts + 1 if before else 1
        if attempts >= MAX_ATTEMPTS:
            failure = replace(failure, message=f"{failure.message} ({attempts} attempts)")
        self._by_position[position] = FailedAttempts(attempts, failure)
        self._changes = {position: self._by_position[position]}
        if attempts < MAX_ATTEMPTS:
            backoff_s = FIRST_BACKOFF_S * BACKOFF_GROWTH ** (attempts - 1)
            return RetryDecision(requeue=True, backoff_s=backoff_s)
        if position == PLANNING or len(self.exhausted()) >= MAX_EXHAUSTED_ITEMS:
            return RetryDecision(requeue=False, task_failure=failure)
        return RetryDecision(requeue=False)

    def clear(self, position: int) -> None:
        self._by_position.pop(position, None)

    def reset(self) -> list[int]:
        """Forgets all attempts, and returns the positions that had none left."""
        positions = sorted(self.exhausted())
        self._by_position.clear()
        self._changes = None
        return positions

    def take_changes(self) -> dict[int, FailedAttempts] | None:
        """Returns the records that the next commit must store, or None if it must clear all."""
        changes, self._changes = self._changes, {}
        return changes
