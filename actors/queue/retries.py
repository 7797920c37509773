"""What a failure costs a task: another attempt, an item set aside, or its end."""

from msgspec.structs import replace

from slackwater.actors.queue.task import QueuedTask
from slackwater.kinds.orders import Failure

MAX_ATTEMPTS = 3
FIRST_REST_S = 0.1
REST_GROWTH = 4
MAX_SET_ASIDE = 4  # beyond a few, the fault is the task's and not its items'


def after_failure(task: QueuedTask, positions: list[int], failure: Failure) -> Failure | float:
    """The failure that ends the task, or else the seconds it rests before it goes on.

    `positions` has the items that may be to blame, and is empty if planning failed.
    """
    items = task.items
    culprit = positions[0] if len(positions) == 1 else None
    if items is not None and culprit is not None and items.key(culprit):
        failure = replace(failure, message=f"item {items.key(culprit)!r}: {failure.message}")

    # A kind that raises one of our errors has judged the case, and trying again would not help.
    final = failure.fault != "crash"
    if len(positions) <= 1:
        task.attempts[culprit] += 1
    attempts = task.attempts[culprit] if len(positions) <= 1 else 1
    if not final and attempts >= MAX_ATTEMPTS:
        failure = replace(failure, message=f"{failure.message} ({attempts} attempts)")
        if culprit is None:
            return failure
        task.set_aside[culprit] = failure
        return failure if len(task.set_aside) >= MAX_SET_ASIDE else 0.0
    if items is not None:
        items.give_back(positions, suspect=not final)
    return failure if final else FIRST_REST_S * REST_GROWTH ** (attempts - 1)


def forgive(task: QueuedTask) -> None:
    """A retried task starts its attempts anew."""
    if task.items is not None:
        task.items.give_back(sorted(task.set_aside), suspect=True)
    task.failure = None
    task.attempts.clear()
    task.set_aside.clear()
