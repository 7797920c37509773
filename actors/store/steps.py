"""What each request to the store writes and reads, and how it is answered."""

from collections.abc import Sequence
from typing import assert_never

import msgspec
from msgspec.structs import replace

from slackwater.actors.messages import Answer, Message
from slackwater.actors.messages import tasks as say
from slackwater.actors.queue.task import QueuedTask
from slackwater.actors.store import plans, results
from slackwater.actors.store.work import PagedRequest, Step
from slackwater.errors import UsageError
from slackwater.kinds.encoding import checked_value, encode
from slackwater.kinds.worker.orders import PlanOrder, RunOrder
from slackwater.kinds.worker.spool import Spool
from slackwater.storage import space, submissions, tables
from slackwater.storage.assets import Assets
from slackwater.storage.database import Database, Row
from slackwater.storage.files import OffLoop
from slackwater.storage.tables import TaskRow

Inbox = (
    say.Commit
    | say.InsertTask
    | say.StorePlan
    | say.ReadResults
    | say.ResolveInputs
    | say.FindResults
    | say.LoadPlan
    | say.LoadItems
    | say.FindNeeds
    | say.ReadTask
    | say.ReadRows
    | say.FindLatest
    | say.FindLastId
    | say.Prune
)


def work_for(message: Inbox, assets: Assets, off_loop: OffLoop) -> Step | PagedRequest:
    match message:
        case say.Commit():
            return _commit(message)
        case say.InsertTask():
            return _insert_task(message)
        case say.StorePlan():
            return plans.store_plan(message, Spool(assets), off_loop)
        case say.ReadResults():
            return results.read_results(message)
        case say.ResolveInputs():
            if isinstance(message.dispatch.orders[0], PlanOrder):
                return results.PlanningInputs(message, Spool(assets), off_loop)
            return _resolve_items(message.dispatch)
        case say.FindResults():
            return _find_results(message)
        case say.LoadPlan():
            return plans.load_plan(message)
        case say.LoadItems():
            return plans.load_items(message)
        case say.FindNeeds():
            return plans.find_needs(message)
        case say.ReadTask():
            return _read_task(message)
        case say.ReadRows(ticket, tasks):
            return Step(
                lambda rows: Answer(ticket, [TaskRow(*row) for row in rows]),
                queries=[tables.tasks_by_id(tasks)],
                ticket=ticket,
            )
        case say.FindLatest(ticket, prefix):
            latest = [tables.latest_done(prefix)]
            return Step(lambda rows: Answer(ticket, rows[0][0]), queries=latest, ticket=ticket)
        case say.FindLastId(ticket):
            last = [tables.LAST_TASK_ID]
            return Step(lambda rows: Answer(ticket, rows[0][0]), queries=last, ticket=ticket)
        case say.Prune():
            return _Pruning(message)
        case _:
            assert_never(message)


class _Pruning:
    """Deletes one batch of tasks. After the last batch it also deletes their items and results."""

    def __init__(self, prune: say.Prune) -> None:
        self.ticket: int | None = prune.ticket
        self._prune = prune
        self._leftovers: space.Deletions | None = None

    async def advance(self, database: Database) -> Message | None:
        prune = self._prune
        if self._leftovers is None:
            tasks = space.prunable_tasks(prune.states, prune.key_prefix, prune.keep, prune.last_id)
            if await tasks.advance(database):
                return Answer(prune.ticket, True)
            self._leftovers = space.leftovers_of_tasks()
        if await self._leftovers.advance(database):
            return None
        await space.shrink(database)
        return Answer(prune.ticket, False)


def _insert_task(insert: say.InsertTask) -> Step:
    row = insert.row

    def answer(same_key: Sequence[Row] = ()) -> Message:
        return say.TaskInserted(insert.ticket, row, TaskRow(*same_key[0][1:]) if same_key else row)

    lookup = None if row.key is None else (tables.tasks_by_key, row.key)
    columns = msgspec.structs.astuple(row)
    writes = [tables.insert_task(columns), submissions.copy([columns])]
    return Step(answer, writes, lookup=lookup, ticket=insert.ticket)


def _read_task(read: say.ReadTask) -> Step:
    def answer(rows: list[Row]) -> Message:
        if not rows:
            return Answer(read.ticket, UsageError(f"the project has no task {read.task}"))
        return Answer(read.ticket, QueuedTask(TaskRow(*rows[0])).info())

    return Step(answer, lookup=(tables.tasks_by_id, read.task), ticket=read.ticket)


def _find_results(find: say.FindResults) -> Step:
    def answer(rows: list[tuple[str, str]]) -> Message:
        stored = dict(rows)
        digests = {position: stored.get(key) for position, key in find.fingerprints.items()}
        return say.ResultsFound(find.task, digests)

    return Step(answer, queries=[tables.result_digests(find.fingerprints.values())])


def _commit(commit: say.Commit) -> Step:
    failure = encode(commit.failure) if commit.failure else None
    writes = [
        tables.insert_results(
            (
                i.fingerprint,
                i.digest,
                None if i.reusable else commit.task,
                i.result.assets,
                i.result.value,
            )
            for i in commit.finished
            if i.result
        ),
        tables.advance_task(commit.task, commit.state, failure, commit.items_done, commit.cursor),
    ]
    if commit.plan:
        writes += plans.plan_writes(commit.task, commit.plan, commit.finished[0].fingerprint)
    else:
        fingerprints = ((item.position, item.fingerprint) for item in commit.finished)
        writes.append(tables.finish_items(commit.task, fingerprints))
    if commit.troubles is None:
        writes.append(tables.note_troubles(commit.task, None))
    elif commit.troubles:
        troubles = [(position, encode(trouble)) for position, trouble in commit.troubles.items()]
        writes.append(tables.note_troubles(commit.task, troubles))
    return Step(lambda: say.Committed(commit), writes)


def _resolve_items(dispatch: say.DispatchOrders) -> Step:
    runs = [order for order in dispatch.orders if isinstance(order, RunOrder)]
    needs = [{key for item in order.items for _, key in item.inputs} for order in runs]

    def answer(rows: list[Row]) -> Message:
        values = {fingerprint: checked_value(*stored) for fingerprint, *stored in rows}
        orders = [
            replace(order, results={key: values[key] for key in keys if key in values})
            for order, keys in zip(runs, needs, strict=True)
        ]
        return replace(dispatch, orders=orders)

    return Step(answer, queries=[tables.result_values(set[str]().union(*needs))])
