"""The queue's durable half: it takes each task from submission through its sequences to its end."""

import heapq
import math
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from typing import assert_never

from msgspec.structs import replace

from slackwater.actors.messages import Answer, Message
from slackwater.actors.messages import tasks as say
from slackwater.actors.messages.admission import (
    AdmitTask,
    Ended,
    RefuseTask,
    TaskOffer,
    WithdrawTask,
)
from slackwater.actors.queue.graph import TaskGraph
from slackwater.actors.queue.items import Items
from slackwater.actors.queue.lanes import LANES, Lanes
from slackwater.actors.queue.retries import after_failure, forgive
from slackwater.actors.queue.task import QueuedTask
from slackwater.actors.terms.limits import MAX_STORE_BACKLOG, MAX_UNFINISHED_TASKS
from slackwater.kinds.contract import DevicePolicy
from slackwater.kinds.encoding import decode
from slackwater.kinds.orders import Failure, Order, Plan, PlanOrder, Ran, RunOrder
from slackwater.storage.errors import UsageError
from slackwater.storage.tables import TaskRow

Inbox = (
    AdmitTask
    | say.OrderEnded
    | say.Committed
    | say.PlanLoaded
    | say.ResultsFound
    | say.Submit
    | say.TaskInserted
    | say.Inspect
    | say.Control
    | say.ListUnfinished
    | RefuseTask
)


class TaskQueue:
    def __init__(self, rows: Iterable[TaskRow], last_id: int, versions: Mapping[str, int]) -> None:
        self._last_id = last_id
        self._versions = versions
        self._graph = TaskGraph()
        self._lanes = Lanes()
        self._offers: dict[DevicePolicy, TaskOffer] = {}
        self._sequences: dict[int, tuple[QueuedTask, list[int]]] = {}
        self._resting: list[tuple[float, int]] = []
        self._store_backlog = 0
        self.computed: Counter[str] = Counter()
        self.reused: Counter[str] = Counter()
        for row in rows:
            self._adopt(row)

    def handle(self, message: Inbox, now: float) -> Iterable[Message]:
        match message:
            case AdmitTask():
                return [self._on_admit(message)]
            case say.OrderEnded():
                return self._on_order_ended(message, now)
            case say.Committed():
                return self._on_committed(message.commit)
            case say.PlanLoaded():
                return self._on_plan_loaded(message)
            case say.ResultsFound():
                return self._on_results_found(message)
            case say.Submit():
                return [self._on_submit(message)]
            case say.TaskInserted():
                return [self._on_inserted(message)]
            case say.Inspect():
                return [self._describe(message.ticket, message.task)]
            case say.Control():
                return [self._on_control(message)]
            case say.ListUnfinished():
                return [Answer(message.ticket, [task.info() for task in self._graph])]
            case RefuseTask():
                self._offers.pop(message.offer.estimate.device, None)
                task = self._graph.get(message.offer.task)
                return [self._commit(task, [], Failure("machine", message.reason))] if task else []
            case _:
                assert_never(message)

    def settle(self, now: float) -> Iterator[Message]:
        while self._resting and self._resting[0][0] <= now:
            if task := self._graph.get(heapq.heappop(self._resting)[1]):
                task.resting = False
                self._lanes.update(task)
        for lane in LANES:
            yield from self._advance(lane)

    def wake_at(self) -> float:
        return self._resting[0][0] if self._resting else math.inf

    @property
    def unfinished(self) -> int:
        return len(self._graph)

    def _advance(self, lane: DevicePolicy) -> Iterator[Message]:
        """Sends the lane's first tasks to the store, until one needs a worker, and offers that."""
        while self._store_backlog < MAX_STORE_BACKLOG and (task := self._lanes.head(lane)):
            if task.items is None and task.item_count is not None:
                task.held = True
                yield self._ask_store(say.LoadPlan(task.id, task.dependencies))
            elif task.items is not None and task.items.unsearched:
                yield self._ask_store(say.FindResults(task.id, task.items.take_unsearched()))
            else:
                ready = 0 if task.items is None else len(task.items.ready)
                kind = task.row.kind or ""
                offer = TaskOffer(task.id, kind, task.row.priority, task.estimate, ready)
                if offer != self._offers.get(lane):
                    self._offers[lane] = offer
                    yield offer
                return
            self._lanes.update(task)
        if self._offers.pop(lane, None):
            yield WithdrawTask(lane)

    def _on_submit(self, submit: say.Submit) -> Message:
        if len(self._graph) >= MAX_UNFINISHED_TASKS:
            problem = f"{MAX_UNFINISHED_TASKS:,} tasks are unfinished: wait for some first"
            return Answer(submit.ticket, UsageError(problem))
        self._last_id += 1
        return say.InsertTask(submit.ticket, replace(submit.row, id=self._last_id))

    def _on_inserted(self, inserted: say.TaskInserted) -> Message:
        row, stored = inserted.row, inserted.stored
        if stored.id == row.id:
            self._adopt(row)
        elif _request(stored) != _request(row):
            problem = f"the key {row.key!r} belongs to task {stored.id}, which is another job"
            return Answer(inserted.ticket, UsageError(f"{problem}: use a new key"))
        return Answer(inserted.ticket, stored.id)

    def _adopt(self, row: TaskRow) -> None:
        task = QueuedTask(row, self._versions)
        self._graph.add(task)
        self._lanes.update(task)

    def _describe(self, ticket: int, id: int) -> Message:
        task = self._graph.get(id)
        return Answer(ticket, task.info()) if task else say.ReadTask(ticket, id)

    def _on_control(self, control: say.Control) -> Message:
        task = self._graph.get(control.task)
        if task is None or task.defect or not task.apply(control.action):
            return self._describe(control.ticket, control.task)
        if control.action == "retry":
            forgive(task)
        self._update(self._graph.restate(task))
        return self._commit(task, [], ticket=control.ticket)

    def _on_admit(self, admit: AdmitTask) -> Message:
        self._offers.pop(admit.offer.estimate.device, None)
        task = self._graph.get(admit.offer.task)
        order: Order
        if task is None or not task.has_work:
            return Ended(admit.grant)
        if task.item_count is None:
            task.held = True
            positions, order = [], PlanOrder(task.stored_job())
            has_inputs = bool(task.dependencies)
        elif admit.offer.ready and task.items is not None and task.items.ready:
            taken = task.items.take_ready(admit.contract.batch)
            positions, items = list(taken), list(taken.values())
            order = RunOrder(task.stored_job(), admit.contract, items, probe_gpu=admit.probe_gpu)
            has_inputs = any(item.inputs for item in items)
        else:
            return Ended(admit.grant)
        self._sequences[admit.grant] = task, positions
        task.sequences += 1
        self._lanes.update(task)
        if has_inputs:
            return say.ResolveInputs(admit.grant, order, task.dependencies)
        return say.DispatchOrder(admit.grant, order)

    def _on_order_ended(self, ended: say.OrderEnded, now: float) -> list[Message]:
        task, positions = self._sequences.pop(ended.grant)
        task.sequences -= 1
        outcome = ended.outcome
        finished = []
        match outcome:
            case Plan():
                task.estimate = outcome.estimate
                return [self._ask_store(say.StorePlan(task.id, task.dependencies, outcome))]
            case Ran():
                assert task.items is not None
                for position, result in zip(positions, outcome.results, strict=False):
                    finished.append(task.items.finish(position, result.digest, result))
                left = positions[len(finished) :]
                task.items.give_back(left[1:])
                failure, suspects = outcome.failure if left else None, left[:1]
            case Failure():
                task.held = False
                failure, suspects = outcome, positions
            case _:
                assert_never(outcome)
        verdict = after_failure(task, suspects, failure) if failure else None
        if isinstance(verdict, float) and verdict:
            task.resting = True
            heapq.heappush(self._resting, (now + verdict, task.id))
        return [self._commit(task, finished, verdict if isinstance(verdict, Failure) else None)]

    def _on_plan_loaded(self, loaded: say.PlanLoaded) -> list[Message]:
        self._store_backlog -= 1
        task = self._graph[loaded.task]
        task.held = False
        if loaded.items is None or task.item_count not in (None, len(loaded.items)):
            task.defect = "corrupt checkpoint (its stored items are damaged): submit it again"
            self._lanes.update(task)
            self._update(descendants := self._graph.restate(task))
            return [say.TasksSettled([task.id, *(other.id for other in descendants)], False)]
        task.items = Items(task.row.token, loaded.items, task.dependencies, loaded.committed)
        task.item_count = len(task.items)
        for source, key, fingerprint, digest in loaded.upstream:
            task.items.supply((source, key), fingerprint, digest)
        self._update([task, *self._graph.planned(task)])
        return [self._commit(task, [])] if task.items.done == task.item_count else []

    def _on_results_found(self, found: say.ResultsFound) -> list[Message]:
        self._store_backlog -= 1
        task = self._graph[found.task]
        assert task.items is not None
        finished = []
        for position, digest in found.digests.items():
            if digest is None:
                task.items.ready.append(position)
            else:
                finished.append(task.items.finish(position, digest))
        self._lanes.update(task)
        return [self._commit(task, finished)] if finished else []

    def _commit(
        self,
        task: QueuedTask,
        finished: list[say.Finished],
        failure: Failure | None = None,
        ticket: int | None = None,
    ) -> Message:
        """Makes the task's present state durable, together with these items."""
        done, cursor = task.progress()
        if task.items is not None and done + len(task.set_aside) == len(task.items):
            failure = failure or next(iter(task.set_aside.values()), None)
            if failure is None:
                task.apply("finish")
        if failure and task.apply("fail"):
            task.failure = failure
            self._update(self._graph.restate(task))
        self._lanes.update(task)
        commit = say.Commit(task.id, finished, done, cursor, task.state, task.failure, ticket)
        return self._ask_store(commit)

    def _on_committed(self, commit: say.Commit) -> Iterator[Message]:
        self._store_backlog -= 1
        if task := self._graph.get(commit.task):
            for item in commit.finished:
                (self.computed if item.result else self.reused)[task.row.kind or ""] += 1
            for dependant in task.dependants:
                if dependant.items is not None:
                    for item in commit.finished:
                        dependant.items.supply((task.id, item.key), item.fingerprint, item.digest)
                    self._lanes.update(dependant)
            if commit.state == "done":
                self._update(self._graph.remove(task))
                yield say.TasksSettled([task.id], cancelled=False)
            elif commit.state == task.state and task.stopped:
                blocked = [descendant.id for descendant in self._graph.restate(task)]
                yield say.TasksSettled([task.id], cancelled=task.state == "cancelled")
                yield say.TasksSettled(blocked, cancelled=False)
        if commit.ticket is not None:
            yield self._describe(commit.ticket, commit.task)

    def _ask_store(self, request: Message) -> Message:
        self._store_backlog += 1
        return request

    def _update(self, tasks: Iterable[QueuedTask]) -> None:
        for task in tasks:
            self._lanes.update(task)


def _request(row: TaskRow) -> object:
    return row.kind, row.kind_version, decode(row.parameters, object)
