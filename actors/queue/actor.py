"""The queue's mailbox."""

from collections.abc import Iterable

from slackwater.actors.messages import Message
from slackwater.actors.post import Actor
from slackwater.actors.queue import tasks

Inbox = tasks.Inbox


class Queue(Actor[Inbox]):
    inbox = Inbox

    def __init__(self, task_queue: tasks.TaskQueue) -> None:
        self._tasks = task_queue

    def handle(self, message: Inbox, now: float) -> Iterable[Message]:
        return self._tasks.handle(message, now)

    def settle(self, now: float) -> Iterable[Message]:
        return self._tasks.settle(now)

    def wake_at(self) -> float:
        return self._tasks.wake_at()

    def statistics(self, now: float) -> tasks.TaskStatistics:
        return self._tasks.statistics()
