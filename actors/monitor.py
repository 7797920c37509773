"""The monitor actor: it reads the host and backends' counters when asked, and never judges them."""

import logging
from collections.abc import Mapping

import anyio
import msgspec
from anyio.abc import TaskGroup

from slackwater.actors.messages import Message
from slackwater.actors.messages.admission import HostRead, ReadHost
from slackwater.actors.messages.streams import CounterRead, ReadCounter
from slackwater.actors.ports.backend import CountingBackend
from slackwater.actors.ports.host import Host
from slackwater.actors.post import Actor, Post
from slackwater.actors.terms.finished import Count

Inbox = ReadCounter | ReadHost

READ_DEADLINE_S = 1.0  # a model may be held while its counter is read

_log = logging.getLogger("slackwater.streams")


class MonitorStatistics(msgspec.Struct, frozen=True):
    readings: int
    failed_readings: int


class Monitor(Actor[Inbox]):
    inbox = Inbox

    def __init__(self, host: Host, backends: Mapping[str, CountingBackend]) -> None:
        self._host = host
        self._backends = backends
        self._readings = self._failures = 0

    def start(self, tasks: TaskGroup, post: Post) -> None:
        self._tasks, self._post = tasks, post

    def handle(self, message: Inbox, now: float) -> list[Message]:
        if isinstance(message, ReadHost):
            return [HostRead(self._host.reading())]
        self._tasks.start_soon(self._read, message.model)
        return []

    def statistics(self, now: float) -> MonitorStatistics:
        return MonitorStatistics(self._readings, self._failures)

    async def _read(self, model: str) -> None:
        count = None
        try:
            with anyio.fail_after(READ_DEADLINE_S):
                count = msgspec.convert(await self._backends[model].count(model), Count)
        except Exception as error:
            self._failures += 1
            _log.debug("The counter of %s could not be read: %r", model, error)
        self._readings += 1
        self._post.send(CounterRead(model, count))
