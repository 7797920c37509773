"""One seed of the fault campaign for tasks: a small pipeline must end right, whatever happens."""

import random
from collections import Counter

import anyio

from slackwater.actors.client.runtime import Runtime
from slackwater.actors.client.task import Task
from slackwater.actors.messages import Message
from slackwater.actors.messages.tasks import Committed, DispatchOrders
from slackwater.actors.reconciliation.orphans import named_files, survey
from slackwater.errors import MachineError
from slackwater.kinds.contract import Estimate, Inputs, Item, Job, Kind, Work
from slackwater.kinds.worker.orders import RunOrder
from slackwater.sim.campaign.invariants import require
from slackwater.sim.campaign.task_faults import PowerCut, TaskFaults
from slackwater.sim.world import PROJECT, World
from slackwater.storage import damage
from slackwater.storage.assets import Asset, Assets

POWER_CUTS = 5
HEALING_S = 60.0
AUDIT_PERIOD_S = 0.1


class Store(Job):
    revision = 1
    count: int
    value_bytes: int
    """Large values make a plan of many pages, which goes through the spool."""

    def plan(self, inputs: Inputs) -> list[Item]:
        return [Item(str(number), bytes(self.value_bytes)) for number in range(self.count)]

    def estimate(self) -> Estimate:
        return Estimate(max_batch=4)

    def run(self, work: Work) -> Asset:
        return work.save_file(b"x" * int(work.key) + b"!")


class Measure(Job):
    def plan(self, inputs: Inputs) -> list[Item]:
        return [Item(key, needs=[("files", key)]) for key in inputs.keys("files")]

    def run(self, work: Work) -> int:
        return len(work.read(work.input("files", work.key, Asset)))


class Add(Job):
    def plan(self, inputs: Inputs) -> list[Item]:
        return [Item("sum", sum(inputs.results("sizes", int).values()))]

    def run(self, work: Work) -> int:
        return work.value(int)


KINDS = [Kind(job.__name__.lower(), 1, job.rebuild) for job in (Store, Measure, Add)]


class _NoRecomputing:
    def __init__(self) -> None:
        self.committed: set[tuple[int, str]] = set()

    def __call__(self, message: Message) -> None:
        if isinstance(message, Committed):
            self.committed |= {(message.commit.task, item.key) for item in message.commit.finished}
        elif isinstance(message, DispatchOrders):
            for order in message.orders:
                for item in order.items if isinstance(order, RunOrder) else ():
                    again = (order.job.task, item.key) in self.committed
                    require(not again, "a committed item is computed again")


async def check_tasks(seed: int) -> Counter[str]:
    rng = random.Random(f"tasks {seed}")
    world = World(seed, cpus=rng.randint(1, 4), cost=lambda kind, items, contract: 0.04 * items)
    mishaps, watcher, count = TaskFaults(world, rng), _NoRecomputing(), rng.randint(10, 40)
    job, ids = Store(count=count, value_bytes=rng.choice([0, 40_000])), dict[str, int]()
    for _ in range(POWER_CUTS):
        mishaps.arm()
        try:
            async with (
                world.open_runtime(kinds=KINDS, observe=watcher) as runtime,
                anyio.create_task_group() as tasks,
            ):
                tasks.start_soon(mishaps.strike)
                tasks.start_soon(_audit_what_is_shown, runtime, world)
                await _submit(runtime, job, ids)
        except* PowerCut:
            world.files.lose_power()
        named = _audit_storage(world)
        if named and rng.random() < 0.1:
            mishaps.damage_an_asset(named)
            watcher.committed.clear()
            async with world.open_runtime(kinds=KINDS):
                pass
        elif rng.random() < 0.1:
            mishaps.heal()
            mishaps.damage_a_submission()
            async with world.open_runtime(kinds=KINDS, observe=watcher):
                pass

    mishaps.heal()
    async with world.open_runtime(kinds=KINDS, observe=watcher) as runtime:
        with anyio.move_on_after(HEALING_S) as healing:
            result = await (await _submit(runtime, job, ids)).result(int)
        require(not healing.cancelled_caught, "the tasks do not finish")
        require(result == {"sum": count * (count + 1) // 2}, "the result is wrong")
        statistics = await runtime.statistics()
    require(
        not (statistics.budget.reservations or statistics.governor.running), "a grant is leaked"
    )
    left = survey(Assets(PROJECT, world.files), _audit_storage(world), 0)
    require(not left.temporary, "a temporary file is left")
    return mishaps.fired


async def _submit(runtime: Runtime, job: Store, ids: dict[str, int]) -> Task:
    async def submit(kind: str, parameters: object = None, **needs: dict[str, Task]) -> Task:
        while True:
            try:
                task = await runtime.submit(
                    kind,
                    parameters,
                    after=needs.get("after", {}),
                    each=needs.get("each", {}),
                    key=kind,
                )
            except MachineError:
                await anyio.sleep(0.1)
            else:
                require(ids.setdefault(kind, task.id) == task.id, "a task has lost its id")
                return task

    files = await submit("store", job)
    sizes = await submit("measure", each={"files": files})
    return await submit("add", after={"sizes": sizes})


async def _audit_what_is_shown(runtime: Runtime, world: World) -> None:
    sql = world.database.connection.execute
    while True:
        for info in await runtime.unfinished():
            state, done = sql(
                "SELECT state, items_done FROM tasks WHERE id = ?", [info.id]
            ).fetchone()
            is_ahead = info.items_done > done or (info.state == "done" and state != "done")
            require(not is_ahead, "a caller sees what is not durable")
        await anyio.sleep(AUDIT_PERIOD_S)


def _audit_storage(world: World) -> set[str]:
    """Returns the files that results name."""
    sql = world.database.connection.execute
    named = named_files(sql(*damage.NAMED_FILES))
    found = survey(Assets(PROJECT, world.files), named, float("inf"))
    require(not (found.missing or found.damaged), "a row names a file that is not durable")
    require(not sql(*damage.LOST_RESULTS).fetchall(), "an item is done without its result")
    for done, cursor, committed, first_open in sql(
        "SELECT items_done, cursor, count(fingerprint),"
        " min(iif(fingerprint IS NULL, position, item_count))"
        " FROM tasks JOIN items ON task = id WHERE item_count NOT NULL GROUP BY id"
    ):
        require((done, cursor) == (committed, first_open), "results and cursor have come apart")
    return named
