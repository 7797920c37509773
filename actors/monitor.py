"""The monitor actor: it reads the host, the device and backends' counters, and never judges."""

import logging
from collections.abc import Awaitable, Mapping
from typing import TypeVar

import anyio
import msgspec
from anyio.abc import TaskGroup

from slackwater.actors.messages import Message
from slackwater.actors.messages.admission import HostRead, ReadHost
from slackwater.actors.messages.device import ClocksRead
from slackwater.actors.messages.streams import CounterRead, ReadCounter
from slackwater.actors.ports.backend import CountingBackend, attempt
from slackwater.actors.ports.device import Device
from slackwater.actors.ports.host import Host
from slackwater.actors.post import Actor, Post
from slackwater.actors.terms.finished import Count

T = TypeVar("T")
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
            asked_at = self._host.now()
            self._post.send(ClocksRead(asked_at, await _reading(device.read(), CLOCKS_DEADLINE_S)))
            await anyio.sleep(CLOCKS_PERIOD_S)

    async def _read(self, model: str) -> None:
        async def counted() -> Count:
            return msgspec.convert(await self._backends[model].count(model), Count)

        count = await _reading(counted(), READ_DEADLINE_S)
        self._readings += 1
        self._failures += count is None
        self._post.send(CounterRead(model, count))


async def _reading(read: Awaitable[T], deadline_s: float) -> T | None:
    with anyio.move_on_after(deadline_s):
        if not isinstance(reading := await attempt(read), BaseException):
            return reading
        _log.debug("A reading has failed: %r", reading)
    return None
