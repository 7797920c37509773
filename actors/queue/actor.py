"""The queue's mailbox."""

from collections.abc import Iterable

import msgspec

from slackwater.actors.core.bus import Actor
from slackwater.actors.messages import Message
from slackwater.actors.queue import requests, tasks

Inbox = requests.Inbox | tasks.Inbox


class QueueStatistics(msgspec.Struct, frozen=True):
    waiting: dict[str, int]
    """Requests, by stream."""
    unfinished: int
    """Tasks."""
    computed: dict[str, int]
    """Items committed since the runtime opened, by kind. Reused ones are counted apart."""
    reused: dict[str, int]
    seconds: dict[str, float]
    """That workers have spent on items, by kind."""


class Queue(Actor[Inbox]):
    inbox = Inbox

    def __init__(self, request_queue: requests.RequestQueue, task_queue: tasks.TaskQueue) -> None:
        self._requests = request_queue
        self._tasks = task_queue
        self._tasks_changed = True

    def handle(self, message: Inbox, now: float) -> Iterable[Message]:
        if isinstance(message, requests.Inbox):
            return self._requests.handle(message, now)
        self._tasks_changed = True
        return self._tasks.handle(message, now)

    def settle(self, now: float) -> Iterable[Message]:
        yield from self._requests.settle(now)
        # Requests are in a hurry, and nothing that they do changes a task.
        if self._tasks_changed or now >= self._tasks.wake_at():
            self._tasks_changed = False
            yield from self._tasks.settle(now)

    def wake_at(self) -> float:
        return min(self._requests.wake_at, self._tasks.wake_at())

    def statistics(self, now: float) -> QueueStatistics:
        queue = self._tasks
        return QueueStatistics(
            self._requests.statistics(),
            queue.unfinished,
            dict(queue.computed),
            dict(queue.reused),
            dict(queue.seconds),
        )
