"""The monitor actor: it reads the host, the device and backends' counters, and never judges."""

import logging
from collections.abc import Mapping

import anyio
import msgspec
from anyio.abc import TaskGroup

from slackwater.actors.messages import Message
from slackwater.actors.messages.admission import HostRead, ReadHost
from slackwater.actors.messages.device import ClocksRead
from slackwater.actors.messages.streams import CounterRead, ReadCounter
from slackwater.actors.ports.backend import CountingBackend
from slackwater.actors.ports.device import Device
from slackwater.actors.ports.host import Host
from slackwater.actors.post import Actor, Post
from slackwater.actors.terms.finished import Count

Inbox = ReadCounter | ReadHost

CLOCKS_PERIOD_S = 0.25
CLOCKS_DEADLINE_S = 3.0  # after this, the device's state is unknown and not the last one seen
READ_DEADLINE_S = 1.0  # a model may be held while its counter is read

_log = logging.getLogger("slackwater.streams")


class MonitorStatistics(msgspec.Struct, frozen=True):
    readings: int
    failed_readings: int


class Monitor(Actor[Inbox]):
    inbox = Inbox

    def __init__(
        self, host: Host, backends: Mapping[str, CountingBackend], device: Device | None
    ) -> None:
        self._device = device
        self._host = host
        self._backends = backends
        self._readings = self._failures = 0

    def start(self, tasks: TaskGroup, post: Post) -> None:
        self._tasks, self._post = tasks, post
        if self._device:
            tasks.start_soon(self._watch, self._device)

    def handle(self, message: Inbox, now: float) -> list[Message]:
        if isinstance(message, ReadHost):
            return [HostRead(self._host.reading())]
        self._tasks.start_soon(self._read, message.model)
        return []

    def statistics(self, now: float) -> MonitorStatistics:
        return MonitorStatistics(self._readings, self._failures)

    async def _watch(self, device: Device) -> None:
        while True:
            asked_at, clocks = self._host.now(), None
            try:
                with anyio.fail_after(CLOCKS_DEADLINE_S):
                    clocks = await device.read()
            except Exception as error:
                _log.debug("The device's clocks could not be read: %r", error)
            self._post.send(ClocksRead(asked_at, clocks))
            await anyio.sleep(CLOCKS_PERIOD_S)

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
