"""A task's way from the door through the queue, the store and the executor."""

import msgspec

from slackwater.actors.messages import Message
from slackwater.actors.terms.tasks import Action, Dependency, State
from slackwater.kinds.orders import Failure, Order, Outcome, Plan, PlannedItem, Result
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


class ListUnfinished(Message, frozen=True):
    ticket: int


class TasksSettled(Message, frozen=True):
    """These tasks are durably done or stopped."""

    tasks: list[int]
    cancelled: bool


class Finished(msgspec.Struct, frozen=True):
    """An item and its result's identity."""

    position: int
    key: str
    fingerprint: str
    digest: str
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


class FindLatest(Message, frozen=True):
    ticket: int
    key_prefix: str


class ReadResults(Message, frozen=True):
    ticket: int
    task: int


class StorePlan(Message, frozen=True):
    task: int
    dependencies: list[Dependency]
    plan: Plan


class LoadPlan(Message, frozen=True):
    task: int
    dependencies: list[Dependency]


class PlanLoaded(Message, frozen=True):
    task: int
    items: list[PlannedItem] | None
    """None if what is stored is damaged."""
    committed: set[int]
    upstream: list[tuple[int, str, str, str]]
    """Task, key, fingerprint and digest of every committed item of the dependencies."""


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
    finished: list[Finished]
    items_done: int
    cursor: int
    state: State
    failure: Failure | None
    ticket: int | None = None


class Committed(Message, frozen=True):
    commit: Commit


class ResolveInputs(Message, frozen=True):
    """An order whose inputs the store fills in on its way to the executor."""

    grant: int
    order: Order
    dependencies: list[Dependency]


class DispatchOrder(Message, frozen=True):
    grant: int
    order: Order


class OrderEnded(Message, frozen=True):
    grant: int
    outcome: Outcome


class WorkerStarted(Message, frozen=True):
    pid: int
