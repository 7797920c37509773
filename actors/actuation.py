"""The actuation actor: all that changes the machine."""

import logging
import math
from typing import Literal, assert_never

import anyio
import msgspec
from anyio.abc import TaskGroup

from slackwater.actors.core.bus import Actor, MessageBus
from slackwater.actors.messages import Message
from slackwater.actors.messages.device import ClocksRead
from slackwater.actors.messages.tasks import WorkerStarted
from slackwater.actors.ports import nvml
from slackwater.actors.ports.device import Device
from slackwater.actors.ports.host import Host
from slackwater.actors.terms.clocks import DeviceSettings

Inbox = WorkerStarted | ClocksRead
ClockLock = Literal["off", "commanded", "confirmed", "unconfirmed", "refused"]

SETTLING_S = 0.2  # a device takes this long to reach a new clock

_log = logging.getLogger("slackwater.device")


class ActuationStatistics(msgspec.Struct, frozen=True):
    pool: tuple[int, ...]
    workers_confined: int
    clock_lock: ClockLock


class Actuation(Actor[Inbox]):
    inbox = Inbox

    def __init__(
        self, host: Host, pool: tuple[int, ...], device: Device | None, settings: DeviceSettings
    ) -> None:
        self._host = host
        self._pool = pool
        self._device = device
        self._settings = settings
        self._confined = 0
        self._lock: ClockLock = "off"
        self._commanded_at = math.inf

    def start(self, tasks: TaskGroup, bus: MessageBus) -> None:
        if self._device and self._settings.lock_sm_mhz:
            tasks.start_soon(self._hold_clocks, self._device, self._settings.lock_sm_mhz)

    def handle(self, message: Inbox, now: float) -> list[Message]:
        match message:
            case WorkerStarted():
                self._confined += self._host.confine(message.pid, self._pool)
            case ClocksRead():
                self._judge(message)
            case _:
                assert_never(message)
        return []

    def statistics(self, now: float) -> ActuationStatistics:
        return ActuationStatistics(self._pool, self._confined, self._lock)

    def _judge(self, read: ClocksRead) -> None:
        # Only a reading that is newer than the command can speak of it.
        if read.asked_at < self._commanded_at + SETTLING_S:
            return
        sm_mhz = read.clocks.sm.mhz if read.clocks else None
        confirmed = sm_mhz is not None and self._settings.is_confirmed_by(sm_mhz)
        if not confirmed and self._lock != "unconfirmed":
            _log.warning("The clock lock is not confirmed: the device reads %s MHz", sm_mhz or "no")
        self._lock = "confirmed" if confirmed else "unconfirmed"

    async def _hold_clocks(self, device: Device, sm_mhz: int) -> None:
        try:
            with anyio.fail_after(nvml.DEADLINE_S, shield=True):
                await device.lock_clocks(sm_mhz)
        except TimeoutError:
            # It may still take effect, so readings judge it, and it is undone at the end.
            _log.warning("The driver has not answered the clock lock in time: see nvidia-smi")
        except Exception as error:
            self._lock = "refused"
            _log.warning("The clocks cannot be locked (it takes root): %s", error)
            return
        self._lock, self._commanded_at = "commanded", self._host.now()
        try:
            await anyio.sleep_forever()
        finally:
            await _restore_clocks(device)


async def _restore_clocks(device: Device) -> None:
    try:
        with anyio.fail_after(nvml.DEADLINE_S, shield=True):
            await device.restore_clocks()
    except Exception as error:
        _log.error(
            "The clocks may stay locked (run nvidia-smi -rgc): %s", str(error) or "no answer"
        )
