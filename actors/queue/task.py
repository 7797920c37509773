"""One task in memory, and how far its stored row can be trusted."""

from collections.abc import Mapping
from typing import NamedTuple

import msgspec

from slackwater.actors.messages.admission import TaskOffer
from slackwater.actors.messages.tasks import Commit, Finished, ItemsLoaded, PlanLoaded
from slackwater.actors.queue.items import Items
from slackwater.actors.queue.retries import RetryState
from slackwater.actors.terms.tasks import (
    CHECKPOINT_VERSION,
    TRANSITIONS,
    Dependency,
    Event,
    Standing,
    State,
    TaskInfo,
)
from slackwater.kinds.contract import Estimate
from slackwater.kinds.worker.failure import Failure
from slackwater.kinds.worker.orders import PLANNING_ESTIMATE, Plan, Result, StoredJob
from slackwater.storage.submissions import parameters_digest
from slackwater.storage.tables import TaskRow

_DEPENDENCIES = msgspec.json.Decoder(list[Dependency])
_ESTIMATE = msgspec.msgpack.Decoder(Estimate)
_FAILURE = msgspec.msgpack.Decoder(Failure)

_START_OVER = "cancel and prune it with `slackwater tasks`, and submit it again"


def corrupt(cause: str) -> str:
    return f"corrupt checkpoint ({cause}): run gc, and if that does not mend it, {_START_OVER}"


class Durable(NamedTuple):
    """What the store has committed of a task, which is all that callers are shown."""

    state: State
    failure: Failure | None
    items_done: int
    cursor: int


class QueuedTask:
    def __init__(self, row: TaskRow, versions: Mapping[str, int] | None = None) -> None:
        """`versions` has those of the registered kinds. Without it, the kind is not judged."""
        self.row = row
        self.id = row.id
        self.state: State = "pending"
        """As decided here, which may be ahead of `durable`."""
        self.failure: Failure | None = None
        self.dependencies: list[Dependency] = []
        self.stored_estimate: Estimate | None = None
        self.estimate = PLANNING_ESTIMATE
        self.planning = True
        """Until its job has given a plan, or has accepted the estimate of the stored one."""
        self.item_count = row.item_count
        self.defect = self._read(row) or _unsupported(row, versions)
        """Why it can never run in this runtime. Such a task is kept, and never guessed at."""
        self.durable = Durable(self.state, self.failure, row.items_done, row.cursor)
        self.commits_pending = 0

        self.awaited: set[int] = set()
        self.dependants: dict[int, QueuedTask] = {}
        self.blocked_by: dict[int, QueuedTask] = {}
        """Its dependencies that are stopped or blocked."""
        self._blocker: QueuedTask | None = None
        self.items: Items | None = None
        self.sequences = 0
        self.held = False
        """Its plan is on its way, from a worker or from the store."""
        self.resting = False
        self.disk_problem = ""
        self.troubles = RetryState()
        self._is_suspect = False
        self._item_memory_bytes = 0

    def apply(self, event: Event) -> bool:
        """Whether the event changed the state."""
        before = self.state
        self.state = TRANSITIONS.get((before, event), before)
        return self.state != before

    @property
    def stopped(self) -> bool:
        return self.durable.state in ("failed", "cancelled") or bool(self.defect)

    @property
    def blocks_dependants(self) -> bool:
        return self.stopped or bool(self.blocked_by)

    def set_blocked_by(self, dependency: "QueuedTask", *, blocked: bool) -> None:
        if blocked:
            self.blocked_by[dependency.id] = dependency
        elif self.blocked_by.pop(dependency.id, None):
            self._blocker = None

    @property
    def has_work(self) -> bool:
        """Whether it has a step to take now, in a worker or in the store."""
        if (
            self.state != "pending"
            or self.defect
            or self.blocked_by
            or self.awaited
            or self.resting
        ):
            return False
        if self.items is None:
            return not self.held
        return bool(self.items.ready or self.items.unsearched) or self.items.wants_page

    @property
    def goes_alone(self) -> bool:
        """A suspect does, so that its next failure is known to be its own."""
        if self.items is None:
            return self._is_suspect or self.plans_from_inputs
        return self.items.next_is_suspect

    @property
    def plans_from_inputs(self) -> bool:
        return bool(self.dependencies) and self.item_count is None

    def offer(self, others: int) -> TaskOffer:
        ready = 1 if self.items is None else self.items.upcoming()
        kind, planning = self.row.kind or "", self.items is None
        return TaskOffer(self.id, kind, self.row.priority, self.estimate, planning, ready, others)

    def take_plan(self, loaded: PlanLoaded) -> Items:
        self.held, self.item_count = False, loaded.item_count
        suspects = self.troubles.restore(dict(loaded.troubles))
        set_aside = self.troubles.set_aside()
        self.items = Items(self.row.token, loaded, self.dependencies, suspects, set_aside)
        if loaded.page:
            self.take_page(loaded.page)
        return self.items

    def take_page(self, page: ItemsLoaded) -> None:
        assert self.items is not None
        self.items.add(page)
        # Only loaded items run, so a sequence needs the memory of the largest so far.
        largest = max((item.memory_bytes for item in page.items.values()), default=0)
        if largest > self._item_memory_bytes:
            memory_bytes = self.estimate.memory_bytes + largest - self._item_memory_bytes
            self.estimate = msgspec.structs.replace(self.estimate, memory_bytes=memory_bytes)
            self._item_memory_bytes = largest

    def committed(self, commit: Commit) -> None:
        self.commits_pending -= 1
        self.durable = Durable(commit.state, commit.failure, commit.items_done, commit.cursor)

    def give_back(self, positions: list[int], *, suspect: bool = False) -> None:
        """Items, or the planning, that a sequence took and did not finish."""
        if self.items is not None:
            self.items.give_back(positions, suspect=suspect)
        elif positions:
            self.held = False
            self._is_suspect |= suspect

    def finish(self, position: int, digest: str, result: Result | None = None) -> Finished:
        assert self.items is not None
        self.troubles.clear(position)
        self.disk_problem = ""
        return self.items.finish(position, digest, result)

    def finish_whole(self, plan: Plan) -> Finished | None:
        """Its one item ran as it was planned. None if it has been cancelled meanwhile."""
        if plan.ran is None or not self.apply("finish"):
            return None
        (item,), (result,) = plan.items, plan.ran.results
        self.row = msgspec.structs.replace(self.row, items_done=1, cursor=1)
        return Finished(
            0, item.key, item.fingerprint(self.row.token, ()), result.digest, False, result
        )

    def forgive(self) -> None:
        self.failure = None
        positions = self.troubles.forgive()
        if self.items is not None:
            self.items.reinstate(positions)

    def progress(self) -> tuple[int, int]:
        """Items done, and the cursor."""
        if self.items is None:
            return self.row.items_done, self.row.cursor
        return self.items.done, self.items.cursor()

    def stored_job(self) -> StoredJob:
        row, cursor = self.row, self.durable.cursor
        return StoredJob(self.id, row.kind or "", row.parameters, cursor, self.stored_estimate)

    def info(self, store_problem: str = "") -> TaskInfo:
        """`store_problem` is why the store commits nothing at present."""
        state, reason = self._standing(store_problem)
        return TaskInfo(
            id=self.id,
            key=self.row.key,
            kind=self.row.kind,
            priority=self.row.priority,
            state=state,
            items_done=self.durable.items_done,
            item_count=self.item_count,
            reason=reason,
            failure=(self._root_blocker() if state == "blocked" else self).durable.failure,
        )

    def _standing(self, store_problem: str) -> tuple[Standing, str]:
        state, failure, items_done, _ = self.durable
        if state == "done":
            return "done", ""
        if state == "cancelled":
            return "cancelled", "retry it to go on"
        if self.defect:
            return "unrunnable", self.defect
        if state == "failed":
            return "failed", failure.message if failure else ""
        if self.blocked_by:
            cause = self._root_blocker().info()
            return "blocked", f"task {cause.id} ({cause.kind}) is {cause.state}: {cause.reason}"
        is_committing = self.progress()[0] > items_done and not store_problem
        if state == "pending" and (self.sequences or is_committing):
            return "running", store_problem or self.disk_problem
        return state, store_problem or self.disk_problem

    def _root_blocker(self) -> "QueuedTask":
        """A stopped task that it depends on. Each on the way remembers it, for long chains."""
        task, path = self, []
        while not (task._blocker and task._blocker.stopped):
            path.append(task)
            task = next(iter(task.blocked_by.values()))
            if task.stopped:
                root = task
                break
        else:
            root = task._blocker
        for each in path:
            each._blocker = root
        return root

    def _read(self, row: TaskRow) -> str:
        if row.checkpoint_version != CHECKPOINT_VERSION:
            return f"unsupported checkpoint version {row.checkpoint_version}: upgrade slackwater"
        try:
            self.state = msgspec.convert(row.state, State)
            self.dependencies = _DEPENDENCIES.decode(row.dependencies)
            if row.failure is not None:
                self.failure = _FAILURE.decode(row.failure)
            if row.item_count is not None:
                self.stored_estimate = _ESTIMATE.decode(row.estimate or b"")
            if parameters_digest(row.parameters) != row.parameters_digest:
                raise ValueError("the parameters do not match their fingerprint")
            if not row.kind:
                raise ValueError("it has no kind")
            if any(dependency.task >= row.id for dependency in self.dependencies):
                raise ValueError("it depends on a later task")
            for number in (row.priority, row.items_done, row.cursor, row.item_count or 0):
                if type(number) is not int:
                    raise ValueError(f"{number!r} stands where a number should")
        except (msgspec.DecodeError, TypeError, ValueError) as error:
            self.dependencies = []
            return corrupt(str(error))
        return ""


def _unsupported(row: TaskRow, versions: Mapping[str, int] | None) -> str:
    if versions is None:
        return ""
    if row.kind is None or row.kind not in versions:
        return f"unknown kind {row.kind}: pass it to open_runtime in kinds="
    if row.kind_version != versions[row.kind]:
        return (
            f"unsupported kind version {row.kind_version}, where {versions[row.kind]} is "
            f"registered: open the project with that version, or {_START_OVER}"
        )
    return ""
