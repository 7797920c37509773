"""Failed attempts are counted for the right item, also across restarts."""

import anyio
import pytest

from slackwater import DataError, Kind, TaskError, sim
from tests.jobs import KINDS, Square, append, lines

pytestmark = pytest.mark.simulated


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
