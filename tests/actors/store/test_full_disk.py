"""A full disk delays the tasks that write to it, and loses nothing."""

import anyio
import pytest

from slackwater import MachineError, sim
from tests.actors.full_disk import fill_disk
from tests.jobs import KINDS, squares

pytestmark = pytest.mark.simulated


@pytest.mark.parametrize("where", ["files", "database"])
async def test_a_full_disk_costs_no_attempt_and_the_work_goes_on_once_there_is_room(where):
    world = sim.World()
    async with world.open_runtime(kinds=KINDS) as runtime:
        task = await runtime.submit("ramp", {"size": 50_000})
        make_room = fill_disk(world, where)
        with pytest.raises(MachineError, match=r"the disk is full .* make room"):
            await task.wait()
        await anyio.sleep(600)
        make_room()
        await anyio.sleep(2)
        assert (await task.info()).state == "done"


async def test_a_submission_that_the_disk_refuses_is_not_stored_later():
    world = sim.World()
    async with world.open_runtime(kinds=KINDS) as runtime:
        make_room = fill_disk(world, "database")
        with pytest.raises(MachineError, match="disk is full"):
            await runtime.submit("square", {"count": 10**4})
        make_room()
        await anyio.sleep(2)
        assert await runtime.unfinished() == []


async def test_one_tasks_disk_error_is_shown_and_affects_no_other_caller():
    world = sim.World()
    async with world.open_runtime(kinds=KINDS) as runtime:
        fill_disk(world, "files")
        writer = await runtime.submit("ramp", {"size": 50_000})
        assert await (await runtime.submit("square", {"count": 500})).result() == squares(500)
        assert "No space left" in (await writer.info()).reason


async def test_on_a_full_disk_results_can_be_read_and_no_call_hangs():
    world = sim.World()
    async with world.open_runtime(kinds=KINDS) as runtime:
        done, long = [await runtime.submit("square", {"count": n}) for n in (3, 10**4)]
        await done.wait()
        fill_disk(world, "database")
        with pytest.raises(MachineError, match="disk is full"):
            await long.cancel()
        assert await done.result() == squares(3)
