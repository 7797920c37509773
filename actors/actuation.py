"""The actuation actor: all that changes the machine."""

import msgspec

from slackwater.actors.messages import Message
from slackwater.actors.messages.tasks import WorkerStarted
from slackwater.actors.ports.host import Host
from slackwater.actors.post import Actor


class ActuationStatistics(msgspec.Struct, frozen=True):
    pool: tuple[int, ...]
    workers_confined: int


class Actuation(Actor[WorkerStarted]):
    inbox = WorkerStarted

    def __init__(self, host: Host, pool: tuple[int, ...]) -> None:
        self._host = host
        self._pool = pool
        self._confined = 0

    def handle(self, message: WorkerStarted, now: float) -> list[Message]:
        self._confined += self._host.confine(message.pid, self._pool)
        return []

    def statistics(self, now: float) -> ActuationStatistics:
        return ActuationStatistics(self._pool, self._confined)
