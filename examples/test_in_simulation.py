"""Tests a stream against the real runtime in virtual time, under pytest-trio.

    pytest examples/test_in_simulation.py

A minute of camera frames takes under a second.
"""

import pytest
import trio

import slackwater
from slackwater import sim

CONFIG = slackwater.Config(
    streams={"detector": slackwater.Stream(importance="protected", period_ms=100, max_age_ms=200)}
)


@pytest.fixture(autouse=True)
def deterministic_scheduling():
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
                world.host.suspend(seconds=5)
            assert (await runtime.infer("detector", b"frame")).fresh
        coverage = (await runtime.statistics()).coverage["detector"].coverage
    # The last result before the suspend stays fresh for the first 100 ms of those 5 s. The gap ends
    # when the next call has taken its 20 ms or so.
    assert coverage.longest_gap_ms == pytest.approx(4920, abs=30)
