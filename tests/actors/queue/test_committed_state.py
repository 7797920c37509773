"""Callers see only what is committed, and are told why the database takes no more writes."""

import sqlite3

import anyio
import pytest

from slackwater import MachineError, sim
from slackwater.actors.terms.stored_task import StoredTask
from slackwater.sim.ports.storage import sqlite_error
from tests.jobs import KINDS

pytestmark = pytest.mark.simulated


def refuse_commits(world, code=sqlite3.SQLITE_FULL):
    def refuse(step):
        if step == "COMMIT":
            raise sqlite_error(code, "no")

    world.database.before_step = refuse
    return lambda: setattr(world.database, "before_step", lambda step: None)


async def test_on_a_full_disk_a_task_shows_what_it_will_reopen_with():
    world = sim.World()
    async with world.open_runtime(kinds=KINDS) as runtime:
        task = await runtime.submit("square", {"count": 200})
        await anyio.sleep(0.3)
        make_room = refuse_commits(world)
        await anyio.sleep(60)
        shown = await task.info()
        assert shown.state == "pending" and "disk is full" in shown.reason
        assert await runtime.unfinished() == [shown]
        with pytest.raises(MachineError, match="disk is full"):
            async for info in task.progress():
                assert info == shown
    make_room()
    async with world.open_runtime(kinds=KINDS) as runtime:
        assert 0 < (await (await runtime.task(task.id)).info()).items_done == shown.items_done < 200


@pytest.mark.parametrize("kind", ["ramp", "troubled"])
async def test_an_end_that_is_not_committed_is_not_shown_and_blocks_nothing(kind):
    parameters = {"size": 1} if kind == "ramp" else {"count": 2, "bad": 1, "how": "refuse"}
    world = sim.World(cost=lambda kind, items, contract: 1.0)
    async with world.open_runtime(kinds=KINDS) as runtime:
        first = await runtime.submit(kind, parameters)
        second = await runtime.submit("square", {"count": 1}, after=[first])
        await anyio.sleep(0.5)
        make_room = refuse_commits(world)
        await anyio.sleep(60)
        assert [info.state for info in await runtime.unfinished()] == ["pending", "pending"]
        make_room()
        await anyio.sleep(60)
        states = [(await task.info()).state for task in (first, second)]
        assert states == (["done", "done"] if kind == "ramp" else ["failed", "blocked"])


async def test_a_repeated_cancel_does_not_pass_for_durable():
    world = sim.World()
    async with world.open_runtime(kinds=KINDS) as runtime:
        task = await runtime.submit("square", {"count": 10**4})
        refuse_commits(world)
        for _ in range(2):
            with pytest.raises(MachineError):
                await task.cancel()
        assert (await task.info()).state != "cancelled"


async def test_a_database_that_another_program_has_locked_is_not_reported_as_a_full_disk():
    world = sim.World()
    async with world.open_runtime(kinds=KINDS) as runtime:
        task = await runtime.submit("square", {"count": 100})
        unlock = refuse_commits(world, sqlite3.SQLITE_BUSY)
        for call in (task.wait, lambda: runtime.submit("square", {"count": 1})):
            with pytest.raises(MachineError, match="locked by another program") as raised:
                await call()
            assert "disk" not in str(raised.value)
        unlock()
        await anyio.sleep(5)
        assert (await task.info()).state == "done"


@pytest.mark.parametrize("order", [list, reversed])
async def test_stopping_and_starting_a_chain_takes_linear_time(order, monkeypatch):
    steps, length = 0, 300
    is_stopped = StoredTask.is_stopped.fget

    def counted(task):
        nonlocal steps
        steps += 1
        return is_stopped(task)

    async with sim.World(cost=lambda *_: 1000).open_runtime(kinds=KINDS) as runtime:
        chain = []
        for _ in range(length):
            chain.append(await runtime.submit("square", {"count": 1}, after=chain[-1:]))
        monkeypatch.setattr(StoredTask, "is_stopped", property(counted))
        await chain[0].cancel()
        reasons = {info.reason for info in (await runtime.unfinished())[1:]}
        assert reasons == {"task 1 (square) is cancelled: retry it to go on"}
        for action, state in (("cancel", "cancelled"), ("retry", "pending")):
            for task in order(chain):
                await getattr(task, action)()
            assert {info.state for info in (await runtime.unfinished())[1:]} == {state}
    assert steps < 40 * length
