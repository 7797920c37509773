"""One task in memory, and how far its stored row can be trusted."""

import hashlib
from collections.abc import Mapping

import msgspec

from slackwater.actors.messages.admission import TaskOffer
from slackwater.actors.messages.tasks import Finished, PlanLoaded
from slackwater.actors.queue.items import Items
from slackwater.actors.queue.troubles import Troubles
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
from slackwater.kinds.failure import Failure
from slackwater.kinds.orders import PLANNING_ESTIMATE, Plan, Result, StoredJob
from slackwater.storage.tables import TaskRow

_DEPENDENCIES = msgspec.json.Decoder(list[Dependency])
_ESTIMATE = msgspec.msgpack.Decoder(Estimate)
_FAILURE = msgspec.msgpack.Decoder(Failure)

_START_OVER = "cancel and prune it with `slackwater tasks`, and submit it again"


def parameters_digest(parameters: bytes) -> str:
    return hashlib.sha256(parameters).hexdigest()


def corrupt(cause: str) -> str:
    return f"corrupt checkpoint ({cause}): {_START_OVER}"


DAMAGED_PLAN = corrupt("its stored items are damaged")


class QueuedTask:
    def __init__(self, row: TaskRow, versions: Mapping[str, int] | None = None) -> None:
        """`versions` has those of the registered kinds. Without it, the kind is not judged."""
        self.row = row
        self.id = row.id
        self.state: State = "pending"
        self.failure: Failure | None = None
        self.dependencies: list[Dependency] = []
        self.stored_estimate: Estimate | None = None
        self.estimate = PLANNING_ESTIMATE
        self.planning = True
        """Until its job has given a plan, or has accepted the estimate of the stored one."""
        self.item_count = row.item_count
        self.defect = self._read(row) or _unsupported(row, versions)
        """Why it can never run in this runtime. Such a task is kept, and never guessed at."""

        self.awaited: set[int] = set()
        self.dependants: list[QueuedTask] = []
        self.blocker: QueuedTask | None = None
        self.items: Items | None = None
        self.sequences = 0
        self.held = False
        """Its plan is on its way, from a worker or from the store."""
        self.resting = False
        self.disk_problem = ""
        self.troubles = Troubles()
        self._is_suspect = False

    def apply(self, event: Event) -> bool:
        """Whether the event changed the state."""
        before = self.state
        self.state = TRANSITIONS.get((before, event), before)
        return self.state != before

    @property
    def stopped(self) -> bool:
        return self.state in ("failed", "cancelled") or bool(self.defect)

    @property
    def has_work(self) -> bool:
        """Whether it has a step to take now, in a worker or in the store."""
        if self.state != "pending" or self.defect or self.blocker or self.awaited or self.resting:
            return False
        if self.items is None:
            return not self.held
        return bool(self.items.ready or self.items.unsearched)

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
        ready = 1 if self.items is None else len(self.items.ready)
        kind, planning = self.row.kind or "", self.items is None
        return TaskOffer(self.id, kind, self.row.priority, self.estimate, planning, ready, others)

    def take_plan(self, loaded: PlanLoaded) -> None:
        self.held = False
        names = {dependency.name for dependency in self.dependencies}
        if (
            loaded.items is None
            or self.item_count not in (None, len(loaded.items))
            or any(name not in names for item in loaded.items for name, _ in item.needs)
        ):
            self.defect = DAMAGED_PLAN
            return
        suspects = self.troubles.restore(loaded.troubles)
        self.item_count = len(loaded.items)
        if largest := max((item.memory_bytes for item in loaded.items), default=0):
            memory_bytes = self.estimate.memory_bytes + max(0, largest)
            self.estimate = msgspec.structs.replace(self.estimate, memory_bytes=memory_bytes)
        self.items = Items(self.row.token, loaded.items, self.dependencies, loaded.committed)
        self.items.begin(suspects, self.troubles.set_aside().keys())
        for source, key, fingerprint, digest in loaded.upstream:
            self.items.supply((source, key), fingerprint, digest)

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
        self.item_count = 1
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
        row, cursor = self.row, self.progress()[1]
        return StoredJob(self.id, row.kind or "", row.parameters, cursor, self.stored_estimate)

    def info(self) -> TaskInfo:
        state, reason = self._standing()
        return TaskInfo(
            id=self.id,
            key=self.row.key,
            kind=self.row.kind,
            priority=self.row.priority,
            state=state,
            items_done=self.progress()[0],
            item_count=self.item_count,
            reason=reason,
            failure=self.blocker.failure if state == "blocked" and self.blocker else self.failure,
        )

    def _standing(self) -> tuple[Standing, str]:
        if self.state == "done":
            return "done", ""
        if self.state == "cancelled":
            return "cancelled", "retry it to go on"
        if self.defect:
            return "unrunnable", self.defect
        if self.state == "failed":
            return "failed", self.failure.message if self.failure else ""
        if self.blocker:
            cause = self.blocker.info()
            return "blocked", f"task {cause.id} ({cause.kind}) is {cause.state}: {cause.reason}"
        return (
            "running" if self.sequences and self.state == "pending" else self.state,
            self.disk_problem,
        )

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
