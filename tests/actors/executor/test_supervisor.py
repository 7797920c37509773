"""A worker that hangs is replaced, and a suspended machine is not taken for a hang."""

import anyio
import pytest

from slackwater import TaskError, sim
from tests.jobs import KINDS, squares

pytestmark = pytest.mark.simulated


async def test_an_item_past_its_time_limit_is_named_after_three_attempts():
    async with sim.World(cost=lambda *_: 10**6).open_runtime(kinds=KINDS) as runtime:
        task = await runtime.submit("square", {"count": 1, "item_limit_s": 60})
        with pytest.raises(TaskError, match=r"item '0': it ran for over 60 s.*\(3 attempts\)"):
            await task.wait()
        assert runtime.now() < 200


async def test_a_suspend_is_not_a_hang_and_changes_no_estimate():
    world = sim.World(cpus=1)
    async with world.open_runtime(kinds=KINDS) as runtime:
        task = await runtime.submit("square", {"count": 2000, "item_limit_s": 60})
        await anyio.sleep(1)
        before = (await runtime.statistics()).governor.last_decision
        world.host.suspend(10**5)
        await anyio.sleep(0.2)
        assert (await runtime.statistics()).governor.last_decision == before
        assert await task.result() == squares(2000)
        assert (await runtime.statistics()).executor.workers_started == 1
