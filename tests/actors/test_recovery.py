"""Hangs, suspends, full disks, lost files and pruning, on the virtual clock."""

import errno
import sqlite3

import anyio
import pytest

from slackwater import Asset, DataError, Estimate, Kind, MachineError, TaskError, UsageError, sim
from slackwater.actors.messages.admission import AdmitTask
from slackwater.kinds.encoding import encode
from slackwater.sim.ports.storage import sqlite_error
from slackwater.sim.world import PROJECT
from tests.jobs import KINDS, Square, append, lines, squares

pytestmark = pytest.mark.simulated

ZERO = Estimate(memory_bytes=0, max_cores=0, max_batch=0, item_limit_s=0)


async def test_an_item_past_its_time_limit_is_named_after_three_attempts():
    async with sim.World(cost=lambda *_: 10**6).open_runtime(kinds=KINDS) as runtime:
        task = await runtime.submit("square", {"count": 1, "item_limit_s": 60})
        with pytest.raises(TaskError, match=r"item '0': it ran for over 60 s.*\(3 attempts\)"):
            await task.wait()
        assert runtime.now() < 200


async def test_a_suspend_is_no_hang_and_teaches_nothing():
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


async def test_attempts_are_counted_across_restarts(tmp_path):
    world, log = sim.World(), str(tmp_path / "log")
    for _ in range(8):
        async with world.open_runtime(kinds=KINDS) as runtime:
            task = await runtime.submit("troubled", {"count": 1, "log": log}, key="bad")
            await anyio.sleep(0.1)
            state = (await task.info()).state
    assert (len(lines(log)), state) == (3, "failed")

    async with world.open_runtime(kinds=KINDS) as runtime:
        task = await runtime.task(task.id)
        await task.retry()
        with pytest.raises(TaskError, match="3 attempts"):
            await task.wait()
    assert len(lines(log)) == 6


def fill_disk(world, where):
    def refuse(step):
        if step == "write":
            raise OSError(errno.ENOSPC, "No space left on device")
        if step == "COMMIT":
            raise sqlite_error(sqlite3.SQLITE_FULL, "database or disk is full")

    part = getattr(world, where)
    room, part.before_step = part.before_step, refuse
    return lambda: setattr(part, "before_step", room)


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
    monkeypatch.setattr("slackwater.actors.reconciliation.orphans.HASHED_ON_OPENING_BYTES", 0)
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


async def test_one_tasks_disk_error_is_shown_and_troubles_no_other_caller():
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


class Batch(Square):
    bad: int = -1

    def run_batch(self, batch):
        if any(work.value(int) == self.bad for work in batch):
            raise DataError("one of these is bad")
        yield from map(self.run, batch)
        append(self.log, f"flushed {len(batch)}")


async def test_a_batch_runs_to_its_end_and_the_right_item_is_blamed(tmp_path):
    log = str(tmp_path / "log")
    async with sim.World().open_runtime(kinds=[Kind("batch", 1, Batch.rebuild)]) as runtime:
        await (await runtime.submit("batch", {"count": 99, "log": log})).wait()
        with pytest.raises(TaskError, match="item '60': one of these"):
            await (await runtime.submit("batch", {"count": 99, "bad": 60})).wait()
    assert sum(int(line.split()[1]) for line in lines(log) if "flushed" in line) == 99


async def test_a_key_that_is_no_text_is_refused_at_the_door():
    async with sim.World().open_runtime() as runtime:
        for call in (runtime.prune, runtime.latest):
            with pytest.raises(UsageError, match="give text"):
                await call([])


def sized(memory_bytes, earlier=(), seen=None):
    class Sized(Square):
        @classmethod
        def rebuild(cls, checkpoint):
            if seen is not None:
                seen.append(checkpoint.estimate)
            return super().rebuild(checkpoint)

        def estimate(self):
            return Estimate(memory_bytes=memory_bytes)

        def earlier_estimates(self):
            return [Estimate(memory_bytes=each) for each in earlier]

    return [Kind("sized", 1, Sized.rebuild)]


async def half_done(world):
    async with world.open_runtime(kinds=sized(1000)) as runtime:
        await runtime.submit("sized", {"count": 200})
        await anyio.sleep(0.5)
    return "SELECT parameters, estimate, token FROM tasks"


async def test_a_declared_earlier_estimate_becomes_the_current_one_in_memory_only():
    world, seen, reserved = sim.World(), [], set()
    stored = await half_done(world)
    before = world.database.connection.execute(stored).fetchall()

    def observe(message):
        if isinstance(message, AdmitTask) and not message.offer.planning:
            reserved.add(message.contract.memory_bytes)

    async with world.open_runtime(kinds=sized(2000, [1000], seen), observe=observe) as runtime:
        assert await (await runtime.task(1)).result() == squares(200)
        assert (await runtime.statistics()).queue.computed["sized"] < 200
    assert (set(seen), reserved) == ({Estimate(memory_bytes=1000)}, {2000})
    assert world.database.connection.execute(stored).fetchall() == before


@pytest.mark.parametrize("stored", [Estimate(memory_bytes=1000), ZERO], ids=["similar", "zero"])
async def test_any_other_stored_estimate_is_refused_as_corrupt(stored):
    world = sim.World()
    await half_done(world)
    world.database.connection.execute("UPDATE tasks SET estimate = ?", [encode(stored)])
    async with world.open_runtime(kinds=sized(2000, [1001])) as runtime:
        with pytest.raises(TaskError, match="unrunnable: corrupt checkpoint"):
            await (await runtime.task(1)).wait()
        assert (await runtime.statistics()).store.commits == 0
