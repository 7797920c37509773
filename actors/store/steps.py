"""What each request to the store writes and reads, and how it is answered."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple, assert_never

import msgspec
from msgspec.structs import replace

from slackwater.actors.messages import Answer, Message
from slackwater.actors.messages import tasks as say
from slackwater.actors.queue.task import QueuedTask
from slackwater.actors.terms.tasks import Dependency
from slackwater.kinds.encoding import checked_value, encode, seal, unseal
from slackwater.kinds.orders import Plan, PlannedItem, PlanOrder, RunOrder
from slackwater.storage import tables, upkeep
from slackwater.storage.database import Query, Row, Write
from slackwater.storage.errors import UsageError
from slackwater.storage.tables import TaskRow

Inbox = (
    say.Commit
    | say.InsertTask
    | say.StorePlan
    | say.ReadResults
    | say.ResolveInputs
    | say.FindResults
    | say.LoadPlan
    | say.ReadTask
    | say.ReadRows
    | say.FindLatest
    | say.Prune
)

Lookup = Callable[[Iterable[Any]], Query]
"""Finds many keys at once. Each row starts with its key."""

_PLANNED_ITEM = msgspec.msgpack.Decoder(PlannedItem)
_TROUBLE = msgspec.msgpack.Decoder(say.Trouble)


class Step(NamedTuple):
    """One request's share of a group commit."""

    answer: Callable[..., Message]
    """Gets the rows of each query, or those of the lookup."""
    writes: Sequence[Write] = ()
    queries: Sequence[Query] = ()
    lookup: tuple[Lookup, int | str] | None = None
    ticket: int | None = None
    """Set where the step is only a caller's, and can be dropped with an error."""


def step_for(message: Inbox) -> Step:
    match message:
        case say.Commit():
            return _commit(message)
        case say.InsertTask():
            return _insert_task(message)
        case say.StorePlan():
            return _store_plan(message)
        case say.ReadResults():
            return _read_results(message)
        case say.ResolveInputs():
            planning = isinstance(message.dispatch.orders[0], PlanOrder)
            return _resolve_plan(message) if planning else _resolve_items(message.dispatch)
        case say.FindResults():
            return _find_results(message)
        case say.LoadPlan():
            return _load_plan(message)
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
        case say.Prune(ticket, states, prefix, keep):
            return Step(
                lambda: Answer(ticket, None), upkeep.prune(states, prefix, keep), ticket=ticket
            )
        case _:
            assert_never(message)


def _insert_task(insert: say.InsertTask) -> Step:
    row = insert.row

    def answer(same_key: Sequence[Row] = ()) -> Message:
        return say.TaskInserted(insert.ticket, row, TaskRow(*same_key[0][1:]) if same_key else row)

    lookup = None if row.key is None else (tables.tasks_by_key, row.key)
    return Step(answer, [tables.insert_task(row)], lookup=lookup, ticket=insert.ticket)


def _read_task(read: say.ReadTask) -> Step:
    def answer(rows: list[Row]) -> Message:
        if not rows:
            return Answer(read.ticket, UsageError(f"the project has no task {read.task}"))
        return Answer(read.ticket, QueuedTask(TaskRow(*rows[0])).info())

    return Step(answer, lookup=(tables.tasks_by_id, read.task), ticket=read.ticket)


def _read_results(read: say.ReadResults) -> Step:
    def answer(rows: list[Row]) -> Message:
        values = _by_task(rows).get(read.task)
        if values is None:
            return Answer(read.ticket, UsageError(f"task {read.task} has been pruned"))
        return Answer(read.ticket, values)

    return Step(answer, lookup=(tables.item_values, read.task), ticket=read.ticket)


def _by_task(rows: Iterable[Row]) -> dict[int, dict[str, bytes | None]]:
    """Reads the answer to `item_values` or `item_keys`."""
    tasks: dict[int, dict[str, bytes | None]] = {}
    for task, key, *stored in rows:
        items = tasks.setdefault(task, {})
        if key is not None:
            items[key] = checked_value(*stored) if stored else None
    return tasks


def _upstream(dependencies: list[Dependency]) -> list[Query]:
    return [tables.item_digests({d.task for d in dependencies})] if dependencies else []


def _plan_writes(task: int, plan: Plan, fingerprint: str | None = None) -> list[Write]:
    items = [(item.key, seal(encode(item))) for item in plan.items]
    return tables.insert_plan(task, encode(plan.estimate), items, fingerprint)


def _store_plan(store: say.StorePlan) -> Step:
    items = store.plan.items
    return Step(
        lambda upstream=(): say.PlanLoaded(store.task, items, set(), {}, upstream),
        _plan_writes(store.task, store.plan),
        _upstream(store.dependencies) if any(item.needs for item in items) else (),
    )


def _load_plan(load: say.LoadPlan) -> Step:
    def answer(rows: list[Row], upstream: Sequence[tuple[int, str, str, str]] = ()) -> Message:
        try:
            items = [_PLANNED_ITEM.decode(unseal(row[0])) for row in rows]
            troubles = {n: _TROUBLE.decode(row[2]) for n, row in enumerate(rows) if row[2]}
        except (msgspec.DecodeError, TypeError, UnicodeError):
            return say.PlanLoaded(load.task, None, set(), {}, [])
        committed = {position for position, row in enumerate(rows) if row[1]}
        return say.PlanLoaded(load.task, items, committed, troubles, upstream)

    return Step(answer, queries=[tables.plan_of(load.task), *_upstream(load.dependencies)])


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
        writes += _plan_writes(commit.task, commit.plan, commit.finished[0].fingerprint)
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


def _resolve_plan(resolve: say.ResolveInputs) -> Step:
    def answer(values: list[Row], keys: list[Row]) -> Message:
        found = _by_task(keys) | _by_task(values)
        # One that was pruned is left out, and not taken for one with no results.
        inputs = {d.name: found[d.task] for d in resolve.dependencies if d.task in found}
        return replace(resolve.dispatch, orders=[PlanOrder(resolve.dispatch.orders[0].job, inputs)])

    queries = [
        tables.item_values({d.task for d in resolve.dependencies if d.whole}),
        tables.item_keys({d.task for d in resolve.dependencies if not d.whole}),
    ]
    return Step(answer, queries=queries)
