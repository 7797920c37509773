"""Opening a project finds lost and damaged files, and has them computed again."""

import pytest

from slackwater import Asset, DataError, sim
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
