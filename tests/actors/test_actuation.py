"""The actuation actor's decisions, driven through `handle`. Only the clock lock needs a loop."""

from contextlib import asynccontextmanager

import anyio
import pytest

from slackwater.actors.actuation import SETTLING_S, Actuation
from slackwater.actors.messages.device import ClocksRead
from slackwater.actors.messages.tasks import WorkerStarted
from slackwater.actors.terms.clocks import Clock, Clocks, DeviceSettings
from slackwater.sim.ports.device import SimulatedDevice

POOL = (2, 3)
EXITED_PID = 13


class FakeHost:
    """A host whose clock stands at 0, so that a clock lock is commanded at that time."""

    def __init__(self):
        self.confined = {}

    def now(self):
        return 0.0

    def confine(self, pid, cpus):
        self.confined[pid] = cpus
        return pid != EXITED_PID


def clock_lock_after(actuation, sm_mhz, asked_at=1.0):
    clocks = Clocks(Clock(sm_mhz, 2000), None) if sm_mhz else None
    assert actuation.handle(ClocksRead(asked_at, clocks), asked_at) == []
    return actuation.statistics(asked_at).clock_lock


@asynccontextmanager
async def locking_at_1500_mhz(device):
    actuation = Actuation(FakeHost(), POOL, device, DeviceSettings(lock_sm_mhz=1500))
    async with anyio.create_task_group() as tasks:
        actuation.start(tasks, None)
        await anyio.sleep(1)
        yield actuation
        tasks.cancel_scope.cancel()


def test_each_new_worker_is_confined_to_the_pool_and_counted_if_that_works():
    actuation = Actuation(host := FakeHost(), POOL, None, DeviceSettings())
    for pid in (11, EXITED_PID):
        assert actuation.handle(WorkerStarted(pid), 0.0) == []
    assert host.confined == {11: POOL, EXITED_PID: POOL}
    assert actuation.statistics(0.0).workers_confined == 1


def test_readings_are_ignored_if_no_lock_is_configured():
    actuation = Actuation(FakeHost(), POOL, SimulatedDevice(), DeviceSettings())
    assert clock_lock_after(actuation, 1500) == "off"


@pytest.mark.simulated
async def test_the_clock_is_locked_from_the_start_until_the_actor_is_cancelled():
    async with locking_at_1500_mhz(device := SimulatedDevice()):
        assert device.locked_mhz == 1500
    assert device.locked_mhz is None


@pytest.mark.simulated
async def test_only_a_reading_after_the_settling_time_confirms_the_lock():
    async with locking_at_1500_mhz(SimulatedDevice()) as actuation:
        assert clock_lock_after(actuation, 1500, asked_at=SETTLING_S / 2) == "commanded"
        assert clock_lock_after(actuation, 1500, asked_at=SETTLING_S) == "confirmed"


@pytest.mark.simulated
async def test_each_loss_of_confirmation_is_logged_once(caplog):
    async with locking_at_1500_mhz(SimulatedDevice()) as actuation:
        states = [clock_lock_after(actuation, mhz) for mhz in (1200, 1300, 1480, None)]
    assert states == ["unconfirmed", "unconfirmed", "confirmed", "unconfirmed"]
    assert [text.partition("reports ")[2] for text in caplog.messages] == ["1200 MHz", "no clock"]


@pytest.mark.simulated
async def test_a_refused_lock_is_never_confirmed():
    device = SimulatedDevice()
    device.may_lock = False
    async with locking_at_1500_mhz(device) as actuation:
        assert clock_lock_after(actuation, 1500) == "refused"
