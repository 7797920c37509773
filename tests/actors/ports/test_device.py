"""Device state and the clock lock, against a stand-in device."""

import secrets
import subprocess
import sys

import anyio
import pytest

from slackwater import MachineError, Stream, sim
from slackwater.actors.ports import nvml
from slackwater.actors.ports.device_lock import exclusive_clock_control
from slackwater.actors.terms.clocks import Clock, Clocks, state_of
from tests.actors.streaming import Model, serving

pytestmark = pytest.mark.simulated

FULL, REDUCED, LOW = Clock(1900, 2000), Clock(1500, 2000), Clock(300, 2000)


def on_device(world, model=None, **device):
    return serving({"s": Stream()}, {"device": device}, world, s=model or Model(10))


async def statistics_at(runtime, seconds):
    await anyio.sleep_until(seconds)
    return await runtime.statistics()


@pytest.mark.parametrize(
    ("sm", "memory", "state"),
    [
        (FULL, FULL, "full"),
        (FULL, LOW, "low"),
        (REDUCED, FULL, "reduced"),
        (REDUCED, None, "reduced"),
    ],
)
def test_the_worse_clock_counts_and_a_missing_memory_clock_is_ignored(sm, memory, state):
    assert state_of(Clocks(sm, memory)) == state


async def test_nothing_is_touched_unless_a_lock_is_configured():
    world = sim.World()
    async with on_device(world) as runtime:
        assert (await statistics_at(runtime, 1)).actuation.clock_lock == "off"
        assert world.device.locked_mhz is None


async def test_a_latency_is_learned_for_the_device_state_at_dispatch():
    world, model = sim.World(), Model(1000)
    async with on_device(world, model) as runtime:
        await anyio.sleep(0.1)
        world.device.clocks = Clocks(LOW, FULL)
        await runtime.infer("s", None)
        governor = (await runtime.statistics()).governor
        assert (governor.device_state, governor.typical_ms["s"]) == ("low", {"s": 0})
        world.device.clocks = Clocks(FULL, FULL)
        assert (await statistics_at(runtime, 2)).governor.typical_ms["s"] == {"s": 1000}


async def test_after_three_seconds_without_an_answer_the_state_is_unknown():
    world = sim.World()
    async with on_device(world) as runtime:
        await anyio.sleep_until(0.9)
        world.device.reading_s = 1000
        assert (await statistics_at(runtime, 3.9)).governor.device_state == "full"
        assert (await statistics_at(runtime, 4.1)).governor.device_state == "unknown"


@pytest.mark.parametrize(
    ("floor_mhz", "sag_mhz", "lock"),
    [
        (None, 30, "confirmed"),
        (1500, 30, "unconfirmed"),
        (1500, 0, "confirmed"),
        (None, 51, "unconfirmed"),
    ],
)
async def test_the_tolerance_allows_for_rounding_but_not_below_the_floor(floor_mhz, sag_mhz, lock):
    world = sim.World()
    world.device.sag_mhz = sag_mhz
    async with on_device(world, lock_sm_mhz=1500, floor_mhz=floor_mhz) as runtime:
        assert (await statistics_at(runtime, 1)).actuation.clock_lock == lock


async def test_a_reading_from_before_the_command_confirms_nothing():
    world = sim.World()
    world.device.clocks, world.device.reading_s = Clocks(REDUCED, None), 1
    async with on_device(world, lock_sm_mhz=REDUCED.mhz) as runtime:
        statistics = await statistics_at(runtime, 1.1)
        assert statistics.governor.device_state == "reduced"
        assert statistics.actuation.clock_lock == "commanded"
        assert (await statistics_at(runtime, 2.5)).actuation.clock_lock == "confirmed"


@pytest.mark.parametrize("stay_s", [0.01, 1])
async def test_the_clocks_are_restored_on_any_exit(stay_s):
    world = sim.World()
    with pytest.raises(KeyError):
        async with on_device(world, lock_sm_mhz=1500):
            await anyio.sleep(stay_s)
            raise KeyError
    await anyio.sleep(1)
    assert world.device.locked_mhz is None


async def test_a_refused_lock_is_reported_and_streams_go_on(caplog):
    world = sim.World()
    world.device.may_lock = False
    async with on_device(world, lock_sm_mhz=1500) as runtime:
        assert (await statistics_at(runtime, 1)).actuation.clock_lock == "refused"
        assert (await runtime.infer("s", 7)).value == 7
    assert "cannot be locked" in caplog.text


@pytest.mark.parametrize("command", ["lock_clocks", "restore_clocks"])
async def test_a_command_that_hangs_does_not_block_the_exit(command):
    world = sim.World()
    setattr(world.device, command, lambda *_: anyio.sleep(1000))
    async with on_device(world, lock_sm_mhz=1500):
        await anyio.sleep(1)
    assert anyio.current_time() <= 1 + nvml.DEADLINE_S


def test_a_device_has_one_owner_until_the_owner_dies():
    name = f"test-{secrets.token_hex(4)}"
    code = (
        "from slackwater.actors.ports.device_lock import exclusive_clock_control\n"
        f"with exclusive_clock_control({name!r}): print(flush=True); input()"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", code], **pipes) as first:
        assert first.stdout.readline()
        with (
            pytest.raises(MachineError, match="another runtime sets the clocks"),
            exclusive_clock_control(name),
        ):
            pass
        first.kill()
    with exclusive_clock_control(name), pytest.raises(MachineError), exclusive_clock_control(name):
        pass


def test_a_lock_file_that_cannot_be_created_is_not_blamed_on_another_runtime():
    with pytest.raises(MachineError, match="cannot be locked"), exclusive_clock_control("x" * 300):
        pass
