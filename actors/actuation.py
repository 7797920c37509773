"""The actuation actor: sets the workers' priority and affinity, and locks the GPU's clock."""

import math
from typing import Literal, assert_never

import anyio
import msgspec
from anyio.abc import TaskGroup

from slackwater.actors.core.actor import Actor
from slackwater.actors.core.bus import MessageBus
from slackwater.actors.core.logs import GuardedLogger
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

_log = GuardedLogger("slackwater.device")


class ActuationStatistics(msgspec.Struct, frozen=True):
    """A snapshot of what the runtime has changed on the machine."""

    pool: tuple[int, ...]
    """The workers' CPU affinity: the ids of the logical CPUs that they may run on."""
    workers_confined: int
    """The number of workers that have been given low priority and that affinity."""
    clock_lock: ClockLock
    """The state of the GPU's clock lock.

    It is "off" if none is requested, and "refused" if the driver rejected it. Otherwise it is
    "commanded" at first, and then "confirmed" or "unconfirmed", depending on whether the last
    reading of the clock showed the requested frequency.
    """


class Actuation(Actor[Inbox]):
    """Applies settings to the machine, and checks the clock lock against the monitor's readings."""

    inbox = Inbox

    def __init__(
        self, host: Host, affinity: tuple[int, ...], device: Device | None, settings: DeviceSettings
    ) -> None:
        self._host = host
        self._affinity = affinity
        self._device = device
        self._settings = settings
        self._workers_confined = 0
        self._clock_lock: ClockLock = "off"
        self._commanded_at = math.inf

    def start(self, tasks: TaskGroup, bus: MessageBus) -> None:
        if self._device and self._settings.lock_sm_mhz:
            tasks.start_soon(self._hold_clock_lock, self._device, self._settings.lock_sm_mhz)

    def handle(self, message: Inbox, now: float) -> list[Message]:
        match message:
            case WorkerStarted():
                if self._host.confine(message.pid, self._affinity):
                    self._workers_confined += 1
            case ClocksRead():
                self._check_clock_lock(message)
            case _:
                assert_never(message)
        return []

    def statistics(self, now: float) -> ActuationStatistics:
        return ActuationStatistics(self._affinity, self._workers_confined, self._clock_lock)

    def _check_clock_lock(self, read: ClocksRead) -> None:
        # A reading that was requested before the clock had settled says nothing about the lock.
        if read.asked_at < self._commanded_at + SETTLING_S:
            return
        sm_mhz = read.clocks.sm.mhz if read.clocks else None
        confirmed = sm_mhz is not None and self._settings.is_confirmed_by(sm_mhz)
        if not confirmed and self._clock_lock != "unconfirmed":
            reading = f"{sm_mhz} MHz" if sm_mhz else "no clock"
            _log.warning("The clock lock is not confirmed: the device reports %s", reading)
        self._clock_lock = "confirmed" if confirmed else "unconfirmed"

    async def _hold_clock_lock(self, device: Device, sm_mhz: int) -> None:
        """Locks the clock, and restores it when the runtime ends."""
        try:
            with anyio.fail_after(nvml.DEADLINE_S, shield=True):
                await device.lock_clocks(sm_mhz)
        except TimeoutError:
            # The lock may still take effect, so go on to check it, and to undo it at the end.
            _log.warning("The driver has not answered the clock lock in time: see nvidia-smi")
        except Exception as error:
            self._clock_lock = "refused"
            _log.warning("The clocks cannot be locked (this usually needs root): %s", error)
            return
        self._clock_lock, self._commanded_at = "commanded", self._host.now()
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
