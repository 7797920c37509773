"""What a prune keeps, and what a pruned or damaged result does to its readers."""

import anyio
import pytest

from slackwater import DataError, TaskError, UsageError, sim
from tests.jobs import KINDS, squares

pytestmark = pytest.mark.simulated


async def test_pruning_keeps_keys_and_what_unfinished_tasks_need_and_reuses_no_id():
    world = sim.World()
    async with world.open_runtime(kinds=KINDS) as runtime:
        needed = await runtime.submit("square", {"count": 3})
        waiting = await runtime.submit("total", after={"numbers": needed})
        await waiting.pause()
        keyed = await runtime.submit("square", {"count": 1}, key="mine/1")
        passing = await runtime.submit("square", {"count": 1}, key="tmp/1")
        plain = await runtime.submit("square", {"count": 50})
        held = await runtime.submit("square", {"count": 2})
        ids = [task.id for task in (needed, keyed, passing, plain)]
        del needed, keyed, passing, plain
        await anyio.sleep(5)
        await runtime.prune("tmp/")

        assert await held.result() == squares(2)
        assert await (await runtime.task(ids[1])).result() == squares(1)
        for pruned in ids[2:]:
            with pytest.raises(UsageError, match="has no task"):
                await runtime.task(pruned)
        assert world.database.connection.execute("SELECT count(*) FROM results").fetchone() == (6,)
        await waiting.resume()
        assert await waiting.result() == {"total": 5}
    async with world.open_runtime(kinds=KINDS) as runtime:
        assert (await runtime.submit("square", {"count": 1})).id > held.id


@pytest.mark.parametrize(
    "damage", ["UPDATE results SET value = x'05'", "DELETE FROM results", "DELETE FROM tasks"]
)
async def test_a_damaged_result_is_never_used(damage):
    world = sim.World()
    async with world.open_runtime(kinds=KINDS) as runtime:
        numbers = await runtime.submit("square", {"count": 3})
        await numbers.wait()
        world.database.connection.execute(damage)
        with pytest.raises((DataError, UsageError), match=r"run gc|pruned"):
            await numbers.result()
        for kind, wiring in (("total", "after"), ("add_one", "each")):
            with pytest.raises(TaskError, match=r"run gc|pruned"):
                await (await runtime.submit(kind, **{wiring: {"numbers": numbers}})).wait()


async def test_a_key_that_is_not_text_is_refused_by_the_client():
    async with sim.World().open_runtime() as runtime:
        for call in (runtime.prune, runtime.latest):
            with pytest.raises(UsageError, match="give text"):
                await call([])
