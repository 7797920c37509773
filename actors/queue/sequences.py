"""Offers tasks to the governor, forms the sequences that it admits, and takes in how they end.

Small tasks of one kind share a sequence, so that they share its trips to a worker and the disk.
"""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple, assert_never

from msgspec.structs import replace

from slackwater.actors.messages import Message
from slackwater.actors.messages import tasks as say
from slackwater.actors.messages.admission import (
    AdmitTask,
    Ended,
    RefuseTask,
    TaskOffer,
    WithdrawTask,
)
from slackwater.actors.queue.lanes import LANES
from slackwater.actors.queue.retries import PLANNING
from slackwater.actors.queue.table import TaskTable
from slackwater.actors.queue.task import QueuedTask, corrupt
from slackwater.actors.terms.limits import DISK_RETRY_S, MAX_TASKS_PER_SEQUENCE
from slackwater.kinds.contract import DevicePolicy
from slackwater.kinds.worker.failure import Failure
from slackwater.kinds.worker.orders import Outcome, Plan, PlanOrder, Ran, RunOrder
from slackwater.storage.database import DiskFullError

_Order = PlanOrder | RunOrder


class _Share(NamedTuple):
    """One task's part of a sequence."""

    task: QueuedTask
    positions: list[int]


class Sequences:
    def __init__(self, book: TaskTable) -> None:
        self._book = book
        self._offers: dict[DevicePolicy, TaskOffer] = {}
        self.seconds: dict[str, float] = defaultdict(float)
        self._running: dict[int, list[_Share]] = {}

    def offer(self) -> Iterator[Message]:
        for lane in LANES:
            yield from self._advance(lane)

    def admit(self, admit: AdmitTask) -> Message:
        offer, lanes = admit.offer, self._book.lanes
        self._offers.pop(offer.estimate.device, None)
        shares: list[_Share] = []
        orders: list[_Order] = []
        room = admit.contract.batch
        task = self._book.graph.get(offer.task)
        while task and room and len(shares) < MAX_TASKS_PER_SEQUENCE and _fits(task, offer):
            alone = task.goes_alone
            if alone and shares:
                break
            share, order = self._take(task, room, admit)
            shares.append(share)
            orders.append(order)
            room -= len(share.positions)
            task = None if alone or task.has_work else lanes.head(offer.estimate.device)
        if not shares:
            return Ended(admit.grant)

        self._running[admit.grant] = shares
        estimate = offer.estimate
        at_once = admit.contract.batch - room if estimate.uses_batch else 1
        limit_s = at_once * estimate.item_limit_s
        dispatch = say.DispatchOrders(admit.grant, orders, estimate.device, limit_s)
        if any(t.plans_from_inputs if offer.planning else t.dependencies for t, _ in shares):
            return say.ResolveInputs(dispatch, shares[0].task.dependencies)
        return dispatch

    def refuse(self, refusal: RefuseTask) -> list[Message]:
        self._offers.pop(refusal.offer.estimate.device, None)
        task = self._book.graph.get(refusal.offer.task)
        return [self._book.commit(task, failure=Failure("machine", refusal.reason))] if task else []

    def ended(self, ended: say.OrdersEnded, now: float) -> Iterator[Message]:
        shares = self._running.pop(ended.grant)
        outcomes = ended.outcomes
        if isinstance(outcomes, Failure):
            # The worker is gone. Unless one item was alone in it, nobody knows whose fault that is.
            lone = len(shares) == 1 and len(shares[0].positions) == 1
            outcomes = [outcomes] if lone else []
        for number, share in enumerate(shares):
            share.task.sequences -= 1
            if number < len(outcomes):
                yield from self._take_in(share, outcomes[number], ended.grant, now)
            else:
                share.task.give_back(share.positions, suspect=isinstance(ended.outcomes, Failure))
                self._book.lanes.update(share.task)

    def _advance(self, lane: DevicePolicy) -> Iterator[Message]:
        """Sends the lane's first tasks to the store, until one needs a worker, and offers that."""
        book = self._book
        while book.store_has_room and (task := book.lanes.head(lane)):
            if task.items is None and not task.planning:
                task.held = True
                yield book.ask_store(say.LoadPlan(task.id, task.item_count))
            elif task.items is not None and task.items.wants_page:
                start = task.items.start_loading()
                yield book.ask_store(say.LoadItems(task.id, task.dependencies, start))
            elif task.items is not None and task.items.unsearched:
                yield book.ask_store(say.FindResults(task.id, task.items.take_unsearched()))
            else:
                offer = task.offer(others=book.lanes.length(lane) - 1)
                if offer != self._offers.get(lane):
                    self._offers[lane] = offer
                    yield offer
                return
            book.lanes.update(task)
        if self._offers.pop(lane, None):
            yield WithdrawTask(lane)

    def _take(self, task: QueuedTask, room: int, admit: AdmitTask) -> tuple[_Share, _Order]:
        order: _Order
        if task.items is None:
            task.held = True
            token = task.row.token if admit.may_run_at_once else None
            positions, order = [PLANNING], PlanOrder(task.stored_job(), token=token)
        else:
            taken = task.items.take_ready(room)
            positions, items = list(taken), list(taken.values())
            order = RunOrder(task.stored_job(), admit.contract, items, probe_gpu=admit.probe_gpu)
        task.sequences += 1
        self._book.lanes.update(task)
        return _Share(task, positions), order

    def _take_in(self, share: _Share, outcome: Outcome, grant: int, now: float) -> list[Message]:
        task, positions = share
        match outcome:
            case Plan(ran=Ran() as ran) if whole := task.finish_whole(outcome):
                self.seconds[task.row.kind or ""] += ran.busy_s
                return [self._book.commit(task, [whole], plan=outcome)]
            case Plan():
                task.estimate, task.planning = outcome.estimate, False
                task.troubles.clear(PLANNING)
                if task.stored_estimate:
                    task.held = False
                    self._book.lanes.update(task)
                    return []
                task.stored_estimate = outcome.estimate
                return [self._book.ask_store(say.StorePlan(task.id, task.dependencies, outcome))]
            case Ran(culprit_known=False):
                task.give_back(positions, suspect=True)
                finished, left, failure = [], [], None
            case Ran():
                self.seconds[task.row.kind or ""] += outcome.busy_s
                finished = [
                    task.finish(position, result.digest, result)
                    for position, result in zip(positions, outcome.results, strict=False)
                ]
                left, failure = positions[len(finished) :], outcome.failure
            case Failure(fault="corrupt"):
                return self._book.condemn(task, corrupt(outcome.message))
            case Failure():
                finished, left, failure = [], positions, outcome
            case _:
                assert_never(outcome)
        if failure and left:
            return self._fail(task, finished, left, failure, now)
        task.give_back(left)
        self._book.lanes.update(task)
        return [self._book.commit(task, finished, grant=grant)] if finished else []

    def _fail(
        self,
        task: QueuedTask,
        finished: list[say.Finished],
        left: list[int],
        failure: Failure,
        now: float,
    ) -> list[Message]:
        """The first of the items that are left has failed. Those before it are kept."""
        if failure.fault == "disk":
            task.give_back(left)
            self._book.rest(task, now + DISK_RETRY_S)
            task.disk_problem = f"it waits for a disk: {failure.message}"
            problem, waiting = (
                DiskFullError(failure.message),
                self._book.graph.with_descendants(task),
            )
            return [self._book.commit(task, finished), say.DiskFailed(str(problem), waiting)]
        key = task.items.key(left[0]) if task.items is not None else ""
        if key and not failure.message.startswith(f"{key}: "):
            failure = replace(failure, message=f"item {key!r}: {failure.message}")
        verdict = task.troubles.charge(left[0], failure)
        task.give_back(left[1:])
        if verdict.again or left[0] == PLANNING:
            task.give_back(left[:1], suspect=True)
        elif task.items is not None:
            task.items.set_aside(left[0])
        if verdict.rest_s:
            self._book.rest(task, now + verdict.rest_s)
        return [self._book.commit(task, finished, verdict.ends_task)]


def _fits(task: QueuedTask, offer: TaskOffer) -> bool:
    """Whether it can go to a worker now, under the contract that was made for the offer."""
    if not task.has_work or task.planning != offer.planning:
        return False
    alike = (task.row.kind, task.row.priority) == (offer.kind, offer.priority)
    ready = offer.planning or (task.items is not None and bool(task.items.ready))
    return alike and ready and task.estimate == offer.estimate
