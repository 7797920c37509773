"""Opening a project finds lost and damaged files, and has them computed again."""

import errno

import pytest

from slackwater import Asset, DataError, MachineError, sim
from slackwater.actors.messages.admission import TaskOffer
from slackwater.actors.messages.recovery import Transacted
from slackwater.sim.world import PROJECT
from tests.jobs import KINDS

pytestmark = pytest.mark.simulated


@pytest.mark.parametrize("damage", ["remove", "overwrite"])
async def test_a_lost_asset_is_computed_again_with_what_depends_on_it_and_nothing_else(damage):
    world = sim.World()
    async with world.open_runtime(kinds=KINDS) as runtime:
        ramp, other = [await runtime.submit("ramp", {"size": size}) for size in (9000, 9001)]
        middle = await runtime.submit("square", {"count": 3}, after=[ramp])
        last = await runtime.submit("total", after={"numbers": middle})
        await last.wait()
        await other.wait()
        (asset,) = (await ramp.result(Asset)).values()
    path = PROJECT / "assets" / asset.digest
    world.files.remove(path) if damage == "remove" else world.files.write(path, b"rot")

    async with world.open_runtime(kinds=KINDS) as runtime:
        assert await (await runtime.task(last.id)).result() == {"total": 5}
        assert runtime.load(asset)["ramp"].sum() == sum(range(9000))
        assert (await runtime.statistics()).queue.computed == {"ramp": 1, "square": 3, "total": 1}


async def test_damage_that_opening_did_not_reach_is_found_on_reading_and_mended_next(monkeypatch):
    monkeypatch.setattr("slackwater.actors.reconciliation.recovery.HASHED_ON_OPENING_BYTES", 0)
    world = sim.World()
    async with world.open_runtime(kinds=KINDS) as runtime:
        task = await runtime.submit("ramp", {"size": 9000})
        (asset,) = (await task.result(Asset)).values()
    world.files.write(PROJECT / "assets" / asset.digest, b"rot")
    async with world.open_runtime(kinds=KINDS) as runtime:
        with pytest.raises(DataError, match="run again"):
            runtime.load(asset)
    async with world.open_runtime(kinds=KINDS) as runtime:
        await (await runtime.task(task.id)).wait()
        assert len(runtime.load(asset)["ramp"]) == 9000


async def test_no_task_is_offered_before_recovery_has_ended():
    world, seen = sim.World(), []
    async with world.open_runtime(kinds=KINDS) as runtime:
        task = await runtime.submit("square", {"count": 300})
    async with world.open_runtime(kinds=KINDS, observe=seen.append) as runtime:
        await (await runtime.task(task.id)).wait()
    types = [type(message) for message in seen]
    first_offer = types.index(TaskOffer)
    assert Transacted in types[:first_offer] and Transacted not in types[first_offer:]


async def test_an_unreadable_asset_is_named_and_not_deleted(monkeypatch):
    def read(path):
        raise PermissionError(errno.EACCES, "Permission denied")

    world = sim.World()
    async with world.open_runtime(kinds=KINDS) as runtime:
        (asset,) = (await (await runtime.submit("ramp", {"size": 9000})).result(Asset)).values()
    monkeypatch.setattr(world.files, "read", read)
    with pytest.raises(MachineError, match=f"{asset.digest} cannot be read .Permission denied"):
        async with world.open_runtime(kinds=KINDS):
            pass
    assert asset.digest in world.files.sizes(PROJECT / "assets")


async def test_a_task_whose_state_was_lost_still_waits_for_a_retry_after_further_damage():
    world = sim.World()
    async with world.open_runtime(kinds=KINDS) as runtime:
        ramp = await runtime.submit("ramp", {"size": 9000})
        dependant = await runtime.submit("square", {"count": 3}, after=[ramp])
        await dependant.cancel()
        (asset,) = (await ramp.result(Asset)).values()
    world.database.connection.execute("UPDATE tasks SET state = '?' WHERE id = ?", [dependant.id])
    world.files.remove(PROJECT / "assets" / asset.digest)
    async with world.open_runtime(kinds=KINDS) as runtime:
        await (await runtime.task(ramp.id)).wait()
        assert (await (await runtime.task(dependant.id)).info()).state == "failed"
