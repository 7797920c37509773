"""A task's states, the moves between them, and how a task is described to users."""

from typing import Literal

import msgspec

from slackwater.errors import SlackwaterError
from slackwater.kinds.worker.failure import Failure

CHECKPOINT_VERSION = 1

State = Literal["pending", "paused", "done", "failed", "cancelled"]
"""What is stored. A task that ran when its process died is simply still pending."""

Standing = Literal[State, "running", "blocked", "unrunnable"]
"""What is shown: the state, or what a pending task is doing or prevented from doing."""

Action = Literal["pause", "resume", "cancel", "retry"]
Event = Literal[Action, "finish", "fail"]

# An event that is not listed for a state changes nothing.
TRANSITIONS: dict[tuple[State, Event], State] = {
    ("pending", "pause"): "paused",
    ("pending", "cancel"): "cancelled",
    ("pending", "finish"): "done",
    ("pending", "fail"): "failed",
    ("paused", "resume"): "pending",
    ("paused", "cancel"): "cancelled",
    ("paused", "finish"): "done",
    ("paused", "fail"): "failed",
    ("failed", "retry"): "pending",
    ("failed", "cancel"): "cancelled",
    ("cancelled", "retry"): "pending",
}

STOPPED: frozenset[Standing] = frozenset({"failed", "cancelled", "blocked", "unrunnable"})
"""No result will come unless someone steps in."""


class Dependency(msgspec.Struct, frozen=True, array_like=True):
    name: str
    task: int
    whole: bool
    """Whether planning waits for all its results, or each item only for those that it needs."""


class TaskInfo(msgspec.Struct, frozen=True, kw_only=True):
    """A task at one moment."""

    id: int
    key: str | None
    kind: str | None
    priority: int
    state: Standing
    items_done: int
    item_count: int | None
    """None until the task is planned."""
    reason: str = ""
    """Why it is stopped, or waits for a disk."""
    failure: Failure | None = None
    """What failed: in this task, or in the dependency that blocks it."""


class TaskError(SlackwaterError):
    """A task has stopped without a result."""

    def __init__(self, task: TaskInfo) -> None:
        super().__init__(task)
        self.task = task
        if task.failure and task.failure.traceback:
            self.add_note(f"In the worker:\n{task.failure.traceback}")

    def __str__(self) -> str:
        return f"task {self.task.id} ({self.task.kind}) is {self.task.state}: {self.task.reason}"
