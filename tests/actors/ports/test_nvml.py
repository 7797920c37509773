"""A real runtime on NVIDIA's library, with a stand-in for the card."""

import anyio
import pytest

from slackwater import Config, MachineError, Stream, UsageError, open_runtime
from slackwater.actors import monitor
from slackwater.actors.ports import nvml
from slackwater.actors.ports.device import open_device
from slackwater.actors.terms.clocks import Clock, Clocks, DeviceSettings
from tests.nvml import fake_card

pytestmark = pytest.mark.anyio
card = pytest.fixture(fake_card)


def on_card(project, **device):
    config = Config(streams={"s": Stream()}, device=device)
    return open_runtime(project, config=config, backends={"s": abs})


async def wait_for_state(runtime, state, clock_lock="off"):
    """The card's thread has no event to wait on, so it is polled."""
    with anyio.fail_after(20):
        while True:
            now = await runtime.statistics()
            if (now.governor.device_state, now.actuation.clock_lock) == (state, clock_lock):
                return
            await anyio.sleep(0.01)


@pytest.mark.parametrize(("memory_mhz", "memory"), [(300, Clock(300, 2000)), (None, None)])
async def test_both_clocks_are_read_if_the_card_reports_them(card, memory_mhz, memory):
    card.memory_mhz = memory_mhz
    async with open_device(DeviceSettings()) as device:
        assert await device.read() == Clocks(Clock(1900, 2000), memory)


async def test_a_runtime_reads_locks_and_restores_its_card(card, tmp_path):
    async with on_card(tmp_path, lock_sm_mhz=1500) as runtime:
        await wait_for_state(runtime, "reduced", "confirmed")
        assert card.locked_mhz == 1500
    assert (card.locked_mhz, card.calls[-1]) == (None, "Shutdown")


async def test_one_runtime_locks_a_card_and_any_may_watch_it(card, tmp_path):
    async with on_card(tmp_path / "first", lock_sm_mhz=1500), on_card(tmp_path / "watcher"):
        with pytest.raises(MachineError, match="another runtime sets the clocks"):
            async with on_card(tmp_path / "second", lock_sm_mhz=1000):
                pass
    async with on_card(tmp_path / "second", lock_sm_mhz=1900) as runtime:
        await wait_for_state(runtime, "full", "confirmed")


@pytest.mark.parametrize("hung", ["Init", "DeviceGetHandleByIndex", "DeviceGetUUID"])
async def test_a_driver_that_hangs_at_opening_is_reported(card, tmp_path, hung):
    card.hang(hung)
    with pytest.raises(MachineError, match="driver did not answer"):
        async with on_card(tmp_path):
            pass


async def test_a_hung_reading_is_abandoned_and_no_second_one_is_started(card, monkeypatch):
    async with open_device(DeviceSettings()) as device:
        card.hang("DeviceGetClockInfo")
        monkeypatch.setattr(nvml, "DEADLINE_S", 60)
        with anyio.move_on_after(0.1) as scope:
            await device.read()
        assert scope.cancelled_caught
        with pytest.raises(MachineError, match="the last reading"):
            await device.read()
        card.recover()
        assert (await device.read()).sm.mhz == 1900


async def test_a_hung_reading_stops_neither_streams_nor_the_restore(card, tmp_path, monkeypatch):
    async with on_card(tmp_path, lock_sm_mhz=1500) as runtime:
        await wait_for_state(runtime, "reduced", "confirmed")
        monkeypatch.setattr(monitor, "CLOCKS_DEADLINE_S", 0.1)
        card.hang("DeviceGetClockInfo")
        await wait_for_state(runtime, "unknown", "unconfirmed")
        assert (await runtime.infer("s", -7)).value == 7
    assert card.locked_mhz is None
    assert "Shutdown" not in card.calls
    card.recover()
    assert card.calls[-1] == "Shutdown"


async def test_a_lock_that_takes_effect_late_is_still_undone(card, tmp_path, caplog):
    card.hang("DeviceSetGpuLockedClocks")
    async with on_card(tmp_path, lock_sm_mhz=1500) as runtime:
        await wait_for_state(runtime, "full", "unconfirmed")
    assert "may stay locked" in caplog.text
    card.recover()
    assert card.locked_mhz is None


@pytest.mark.parametrize("hung", ["DeviceResetGpuLockedClocks", "Shutdown"])
async def test_a_driver_that_hangs_at_the_end_does_not_block_the_exit(card, tmp_path, caplog, hung):
    async with on_card(tmp_path, lock_sm_mhz=1500) as runtime:
        await wait_for_state(runtime, "reduced", "confirmed")
        card.hang(hung)
    assert hung in card.calls
    assert ("may stay locked" in caplog.text) == (card.locked_mhz is not None)


def test_an_index_that_the_driver_would_truncate_is_refused():
    with pytest.raises(UsageError, match="index"):
        DeviceSettings(index=2**32)
