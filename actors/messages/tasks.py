"""A task's way from the door through the queue, the store and the executor."""

from collections.abc import Mapping, Sequence

import msgspec

from slackwater.actors.messages import Message
from slackwater.actors.terms.tasks import Action, Dependency, Standing, State
from slackwater.kinds.contract import DevicePolicy
from slackwater.kinds.worker.failure import Failure
from slackwater.kinds.worker.orders import Outcome, Plan, PlannedItem, PlanOrder, Result, RunOrder
from slackwater.storage.database import Row
from slackwater.storage.tables import TaskRow


class Submit(Message, frozen=True):
    ticket: int
    row: TaskRow
    """The queue gives it its id."""


class Control(Message, frozen=True):
    ticket: int
    task: int
    action: Action


class Inspect(Message, frozen=True):
    ticket: int
    task: int
    even_if_done: bool = True
    """Otherwise the answer for a task that is done is None, which saves reading it."""


class ListUnfinished(Message, frozen=True):
    ticket: int


class TasksSettled(Message, frozen=True):
    """These tasks are durably done or stopped."""

    tasks: list[int]
    standing: Standing
    results: dict[str, bytes] | None = None
    """Of a task that was done in one commit, which saves reading them back."""


class DiskFailed(Message, frozen=True):
    """Work waits, and goes on by itself once the disk takes writes again."""

    problem: str
    """The whole message for those who wait."""
    tasks: list[int] | None = None
    """Those that wait. None says all: the database has failed."""


class Trouble(msgspec.Struct, frozen=True, array_like=True):
    """How often an item has failed, and how it last did."""

    attempts: int
    failure: Failure


class Finished(msgspec.Struct, frozen=True):
    """An item and its result's identity."""

    position: int
    key: str
    fingerprint: str
    digest: str
    reusable: bool
    result: Result | None = None
    """None where a stored result is reused."""


class InsertTask(Message, frozen=True):
    ticket: int
    row: TaskRow


class TaskInserted(Message, frozen=True):
    ticket: int
    row: TaskRow
    stored: TaskRow
    """The same row, or the earlier one whose key it repeats."""


class ReadTask(Message, frozen=True):
    ticket: int
    task: int


class ReadRows(Message, frozen=True):
    """Is answered with the stored rows of those tasks that exist."""

    ticket: int
    tasks: list[int]


class FindLatest(Message, frozen=True):
    ticket: int
    key_prefix: str


class FindLastId(Message, frozen=True):
    ticket: int


class Prune(Message, frozen=True):
    """Deletes one batch of tasks, and answers whether more are left."""

    ticket: int
    last_id: int
    """Later tasks were submitted during the prune, and stay."""
    states: list[State]
    key_prefix: str | None
    keep: list[int]


class ReadResults(Message, frozen=True):
    """Asks for one page."""

    ticket: int
    task: int
    start: int


class StorePlan(Message, frozen=True):
    task: int
    dependencies: list[Dependency]
    plan: Plan


class LoadPlan(Message, frozen=True):
    task: int
    item_count: int | None


class LoadItems(Message, frozen=True):
    task: int
    dependencies: list[Dependency]
    start: int


class ItemsLoaded(Message, frozen=True):
    """A page of the items that are not committed."""

    task: int
    items: Mapping[int, PlannedItem]
    """By position."""
    next_start: int | None
    upstream: Sequence[Row] = ()
    """Task, key, fingerprint and digest of each committed result that they need."""


class FindNeeds(Message, frozen=True):
    """A page on its way to the queue, whose `upstream` the store has yet to fill in."""

    page: ItemsLoaded
    dependencies: list[Dependency]


class PlanLoaded(Message, frozen=True):
    task: int
    item_count: int
    items_done: int = 0
    first_open: int | None = 0
    troubles: dict[int, Trouble] = {}
    page: ItemsLoaded | None = None
    """All the items of a small plan that has just been stored."""


class PlanDamaged(Message, frozen=True):
    """Takes the place of `PlanLoaded` or `ItemsLoaded`."""

    task: int
    cause: str


class FindResults(Message, frozen=True):
    task: int
    fingerprints: dict[int, str]
    """By position."""


class ResultsFound(Message, frozen=True):
    task: int
    digests: dict[int, str | None]
    """By position. None where the item must be computed."""


class Commit(Message, frozen=True):
    """Results, cursor and state, which become durable together or not at all."""

    task: int
    finished: Sequence[Finished]
    troubles: dict[int, Trouble] | None
    """New ones, by position. None says that all are forgiven."""
    items_done: int
    cursor: int
    state: State
    failure: Failure | None
    ticket: int | None = None
    grant: int | None = None
    """Of the sequence that computed the items, if it ended well."""
    plan: Plan | None = None
    """Of a task whose one item ran as it was planned."""


class Committed(Message, frozen=True):
    commit: Commit


class DispatchOrders(Message, frozen=True):
    grant: int
    orders: Sequence[PlanOrder | RunOrder]
    policy: DevicePolicy
    limit_s: float


class ResolveInputs(Message, frozen=True):
    """Orders whose inputs the store fills in on their way to the executor."""

    dispatch: DispatchOrders
    dependencies: list[Dependency]
    """Of a task that is to be planned. One that has any is planned alone."""


class OrdersEnded(Message, frozen=True):
    grant: int
    outcomes: list[Outcome] | Failure
    """Of the first orders; the rest were not started. A failure says that the worker is gone."""


class WorkerStarted(Message, frozen=True):
    pid: int
