"""Your own test of the real runtime in virtual time: a minute of camera takes under a second.

pytest examples/test_in_simulation.py
"""

import pytest
import trio

import slackwater
from slackwater import sim

CONFIG = slackwater.Config(
    streams={"detector": slackwater.Stream(importance="protected", period_ms=100, max_age_ms=200)}
)


@pytest.fixture(autouse=True)
def same_order_every_time():
    with sim.seeded_scheduling(7):
        yield


@pytest.mark.trio
async def test_a_suspend_is_the_only_gap(autojump_clock):
    world = sim.World(seed=7)
    backend = sim.SimulatedBackend({"detector": sim.Cost(p50_ms=20, p99_ms=40)}, world.host.now)
    async with world.open_runtime(config=CONFIG, backends={"detector": backend}) as runtime:
        for frame in range(600):
            await trio.sleep_until(frame / 10)
            if frame == 300:
                world.host.suspend(5)
            assert (await runtime.infer("detector", b"frame")).fresh
        coverage = (await runtime.statistics()).coverage["detector"].coverage
    assert coverage.longest_gap_ms == pytest.approx(4920, abs=30)
