"""The monitor actor: it reads the host, the device and backends' counters, and never judges."""

import logging
from collections.abc import Mapping
from functools import partial
from typing import TypeVar

import anyio
import msgspec
from anyio.abc import TaskGroup

from slackwater.actors.core.bus import Actor, MessageBus
from slackwater.actors.core.isolation import IsolatedCalls, Outcome
from slackwater.actors.messages import Message
from slackwater.actors.messages.admission import HostRead, ReadHost
from slackwater.actors.messages.device import ClocksRead
from slackwater.actors.messages.streams import CounterRead, ReadCounter
from slackwater.actors.ports.backend import CountingBackend
from slackwater.actors.ports.device import Device
from slackwater.actors.ports.host import Host
from slackwater.actors.terms.clocks import Clocks
from slackwater.actors.terms.finished import COUNT_DEADLINE_S, Count
from slackwater.actors.terms.readings import BadReadingError, checked_clocks, checked_count

T = TypeVar("T")
Inbox = ReadCounter | ReadHost

CLOCKS_PERIOD_S = 0.25
CLOCKS_DEADLINE_S = 3.0  # after this, the device's state is unknown and not the last one seen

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
        self._reported: set[str] = set()
        """Sources of a reading that made no sense. Each is logged once."""

    def start(self, tasks: TaskGroup, bus: MessageBus) -> None:
        self._isolated, self._bus = IsolatedCalls(tasks), bus
        if self._device:
            tasks.start_soon(self._watch, self._device)

    def handle(self, message: Inbox, now: float) -> list[Message]:
        if isinstance(message, ReadHost):
            return [HostRead(self._host.reading())]
        model = message.model
        self._isolated.start(
            partial(self._count, model), partial(self._on_count, model), COUNT_DEADLINE_S
        )
        return []

    def statistics(self, now: float) -> MonitorStatistics:
        return MonitorStatistics(self._readings, self._failures)

    async def _watch(self, device: Device) -> None:
        async def read() -> Clocks:
            return checked_clocks(await device.read())

        while True:
            asked_at = self._host.now()
            outcome = await self._isolated.run(read, CLOCKS_DEADLINE_S)
            self._bus.send(ClocksRead(asked_at, self._reading("device", outcome)))
            await anyio.sleep(CLOCKS_PERIOD_S)

    async def _count(self, model: str) -> Count:
        return checked_count(await self._backends[model].count(model))

    def _on_count(self, model: str, outcome: Outcome[Count]) -> None:
        count = self._reading(model, outcome)
        self._readings += 1
        self._failures += count is None
        self._bus.send(CounterRead(model, count))

    def _reading(self, source: str, outcome: Outcome[T]) -> T | None:
        if not isinstance(outcome, BaseException):
            return outcome.value
        if isinstance(outcome, BadReadingError) and source not in self._reported:
            self._reported.add(source)
            _log.warning("%s: %s; such readings are ignored", source, outcome)
        else:
            _log.debug("%s: a reading has failed: %r", source, outcome)
        return None
