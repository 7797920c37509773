"""The executor's mailbox."""

from typing import assert_never

import msgspec
from anyio.abc import TaskGroup

from slackwater.actors.executor.pool import Pool
from slackwater.actors.messages import Message
from slackwater.actors.messages.tasks import DispatchOrder, TasksSettled
from slackwater.actors.ports.workers import Workers
from slackwater.actors.post import Actor, Post

Inbox = DispatchOrder | TasksSettled


class ExecutorStatistics(msgspec.Struct, frozen=True):
    workers_started: int
    workers_busy: int


class Executor(Actor[Inbox]):
    inbox = Inbox

    def __init__(self, workers: Workers, cores: int) -> None:
        self._workers = workers
        self._cores = cores

    def start(self, tasks: TaskGroup, post: Post) -> None:
        self._pool = Pool(self._workers, self._cores, tasks, post)

    def handle(self, message: Inbox, now: float) -> list[Message]:
        match message:
            case DispatchOrder():
                self._pool.dispatch(message)
            case TasksSettled():
                self._pool.release(message)
            case _:
                assert_never(message)
        return []

    def statistics(self, now: float) -> ExecutorStatistics:
        seats = self._pool.seats
        started = sum(seat.starts for seat in seats)
        return ExecutorStatistics(started, len(seats) - len(self._pool.idle))
