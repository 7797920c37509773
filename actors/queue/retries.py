"""The failures of a task's items, and what each costs: an attempt, the item, or the task."""

from typing import NamedTuple

from msgspec.structs import replace

from slackwater.actors.messages.tasks import Trouble
from slackwater.kinds.worker.failure import Failure

MAX_ATTEMPTS = 3
FIRST_REST_S = 0.1
REST_GROWTH = 4
MAX_SET_ASIDE = 4  # beyond a few, the fault is the task's and not its items'
PLANNING = -1  # stands for a position while the task has no items


class Verdict(NamedTuple):
    again: bool
    """Whether the item goes back into line."""
    rest_s: float = 0.0
    ends_task: Failure | None = None


class RetryState:
    """They are stored, so that an item that keeps failing does not loop across restarts."""

    def __init__(self) -> None:
        self._by_position: dict[int, Trouble] = {}
        self._changes: dict[int, Trouble] | None = {}

    def restore(self, stored: dict[int, Trouble]) -> list[int]:
        """Returns the positions that may be tried again."""
        self._by_position = stored
        return [p for p, trouble in self._by_position.items() if trouble.attempts < MAX_ATTEMPTS]

    def set_aside(self) -> dict[int, Failure]:
        return {
            position: trouble.failure
            for position, trouble in self._by_position.items()
            if trouble.attempts >= MAX_ATTEMPTS and position != PLANNING
        }

    def charge(self, position: int, failure: Failure) -> Verdict:
        # A kind that raises one of our errors has judged the case, and trying again would not help.
        if failure.fault != "crash":
            return Verdict(again=True, ends_task=failure)
        before = self._by_position.get(position)
        attempts = before.attempts + 1 if before else 1
        if attempts >= MAX_ATTEMPTS:
            failure = replace(failure, message=f"{failure.message} ({attempts} attempts)")
        self._by_position[position] = Trouble(attempts, failure)
        self._changes = {position: self._by_position[position]}
        if attempts < MAX_ATTEMPTS:
            return Verdict(again=True, rest_s=FIRST_REST_S * REST_GROWTH ** (attempts - 1))
        hopeless = position == PLANNING or len(self.set_aside()) >= MAX_SET_ASIDE
        return Verdict(again=False, ends_task=failure if hopeless else None)

    def clear(self, position: int) -> None:
        self._by_position.pop(position, None)

    def forgive(self) -> list[int]:
        """Starts the attempts anew. Returns the positions that had been set aside."""
        positions = sorted(self.set_aside())
        self._by_position.clear()
        self._changes = None
        return positions

    def take_changes(self) -> dict[int, Trouble] | None:
        """What the next commit must store. None says that all are forgiven."""
        changes, self._changes = self._changes, {}
        return changes
