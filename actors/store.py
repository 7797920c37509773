"""The store actor: the database's only writer. What arrives during a commit shares the next."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import NamedTuple, assert_never

import msgspec
from anyio.abc import TaskGroup
from msgspec.structs import replace

from slackwater.actors.messages import Answer, Message
from slackwater.actors.messages import tasks as say
from slackwater.actors.post import Actor, Mailbox, Post
from slackwater.actors.queue.task import QueuedTask
from slackwater.actors.terms.tasks import Dependency
from slackwater.kinds.encoding import encode
from slackwater.kinds.orders import PlannedItem, PlanOrder, RunOrder
from slackwater.storage import tables
from slackwater.storage.database import Database, Query, Row, Write
from slackwater.storage.errors import UsageError
from slackwater.storage.tables import TaskRow

Inbox = (
    say.Commit
    | say.ResolveInputs
    | say.FindResults
    | say.InsertTask
    | say.StorePlan
    | say.LoadPlan
    | say.ReadTask
    | say.ReadResults
    | say.FindLatest
)

_PLANNED_ITEM = msgspec.msgpack.Decoder(PlannedItem)


class Step(NamedTuple):
    """One request's share of a group commit. `answer` gets the rows of each query."""

    writes: Sequence[Write]
    queries: Sequence[Query]
    answer: Callable[..., Message]


class StoreStatistics(msgspec.Struct, frozen=True):
    requests: int
    commits: int


class Store(Actor[Inbox]):
    inbox = Inbox

    def __init__(self, database: Database, steps: Mailbox[Step]) -> None:
        self._database = database
        self._steps = steps
        self._requests = self._commits = 0

    async def recover(self) -> tuple[list[TaskRow], int]:
        """The unfinished tasks, and the last id that was given out."""
        rows, ((last_id,),) = await self._database.transact(
            [], [tables.UNFINISHED_TASKS, tables.LAST_TASK_ID]
        )
        return [TaskRow(*row) for row in rows], last_id

    def start(self, tasks: TaskGroup, post: Post) -> None:
        tasks.start_soon(self._commit_groups, post)

    def handle(self, message: Inbox, now: float) -> list[Message]:
        self._requests += 1
        self._steps.put(_step(message))
        return []

    def statistics(self, now: float) -> StoreStatistics:
        return StoreStatistics(self._requests, self._commits)

    async def _commit_groups(self, post: Post) -> None:
        while True:
            steps = await self._steps.take_all()
            writes = _merged([write for step in steps for write in step.writes])
            queries = [query for step in steps for query in step.queries]
            answers = iter(await self._database.transact(writes, queries))
            self._commits += bool(writes)
            for step in steps:
                post.send(step.answer(*(next(answers) for _ in step.queries)))


def _merged(writes: list[Write]) -> list[Write]:
    """One call for each statement.

    That may reorder different statements, which is safe: nobody asks for a write before hearing
    that those it builds on are committed.
    """
    rows: dict[str, list[Row]] = defaultdict(list)
    for write in writes:
        rows[write.sql] += write.rows
    return [Write(sql, some) for sql, some in rows.items() if some]


def _step(message: Inbox) -> Step:
    match message:
        case say.Commit():
            return _commit(message)
        case say.ResolveInputs(order=RunOrder() as order):
            return _resolve_items(message.grant, order)
        case say.ResolveInputs():
            return _resolve_plan(message)
        case say.FindResults():
            return _find_results(message)
        case say.InsertTask():
            return _insert_task(message)
        case say.StorePlan():
            return _store_plan(message)
        case say.LoadPlan():
            return _load_plan(message)
        case say.ReadTask():
            return _read_task(message)
        case say.ReadResults(ticket, task):
            values = [tables.item_values([task])]
            return Step([], values, lambda rows: Answer(ticket, {row[1]: row[2] for row in rows}))
        case say.FindLatest(ticket, prefix):
            return Step([], [tables.latest_done(prefix)], lambda rows: Answer(ticket, rows[0][0]))
        case _:
            assert_never(message)


def _insert_task(insert: say.InsertTask) -> Step:
    row = insert.row

    def answer(same_key: Sequence[Row] = ()) -> Message:
        return say.TaskInserted(insert.ticket, row, TaskRow(*same_key[0]) if same_key else row)

    queries = [] if row.key is None else [tables.task_by_key(row.key)]
    return Step([tables.insert_task(row)], queries, answer)


def _read_task(read: say.ReadTask) -> Step:
    def answer(rows: list[Row]) -> Message:
        if not rows:
            return Answer(read.ticket, UsageError(f"the project has no task {read.task}"))
        return Answer(read.ticket, QueuedTask(TaskRow(*rows[0])).info())

    return Step([], [tables.task_by_id(read.task)], answer)


def _upstream(dependencies: list[Dependency]) -> list[Query]:
    return [tables.item_digests({d.task for d in dependencies})] if dependencies else []


def _store_plan(store: say.StorePlan) -> Step:
    items = store.plan.items
    encoded = [(item.key, encode(item)) for item in items]
    return Step(
        tables.insert_plan(store.task, encode(store.plan.estimate), encoded),
        _upstream(store.dependencies) if any(item.needs for item in items) else [],
        lambda upstream=(): say.PlanLoaded(store.task, items, set(), list(upstream)),
    )


def _load_plan(load: say.LoadPlan) -> Step:
    def answer(rows: list[Row], upstream: Sequence[tuple[int, str, str, str]] = ()) -> Message:
        try:
            items = [_PLANNED_ITEM.decode(plan) for plan, _ in rows]
        except (msgspec.DecodeError, TypeError):
            return say.PlanLoaded(load.task, None, set(), [])
        committed = {position for position, (_, done) in enumerate(rows) if done}
        return say.PlanLoaded(load.task, items, committed, list(upstream))

    return Step([], [tables.plan_of(load.task), *_upstream(load.dependencies)], answer)


def _find_results(find: say.FindResults) -> Step:
    def answer(rows: list[tuple[str, str]]) -> Message:
        stored = dict(rows)
        digests = {position: stored.get(key) for position, key in find.fingerprints.items()}
        return say.ResultsFound(find.task, digests)

    return Step([], [tables.result_digests(find.fingerprints.values())], answer)


def _commit(commit: say.Commit) -> Step:
    failure = encode(commit.failure) if commit.failure else None
    writes = [
        tables.insert_results(
            (item.fingerprint, item.digest, item.result.assets, item.result.value)
            for item in commit.finished
            if item.result
        ),
        tables.finish_items(commit.task, ((i.position, i.fingerprint) for i in commit.finished)),
        tables.advance_task(commit.task, commit.state, failure, commit.items_done, commit.cursor),
    ]
    return Step(writes, [], lambda: say.Committed(commit))


def _resolve_items(grant: int, order: RunOrder) -> Step:
    needed = {fingerprint for item in order.items for _, fingerprint in item.inputs}
    return Step(
        [],
        [tables.result_values(needed)],
        lambda rows: say.DispatchOrder(grant, replace(order, results=dict(rows))),
    )


def _resolve_plan(resolve: say.ResolveInputs) -> Step:
    def answer(values: list[Row], keys: list[Row]) -> Message:
        by_task: dict[int, dict[str, bytes | None]] = defaultdict(dict)
        for task, key in keys:
            by_task[task][key] = None
        for task, key, value in values:
            by_task[task][key] = value
        inputs = {d.name: by_task[d.task] for d in resolve.dependencies}
        return say.DispatchOrder(resolve.grant, PlanOrder(resolve.order.job, inputs))

    queries = [
        tables.item_values({d.task for d in resolve.dependencies if d.whole}),
        tables.item_keys({d.task for d in resolve.dependencies if not d.whole}),
    ]
    return Step([], queries, answer)
