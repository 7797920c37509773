"""One place in the pool of workers. Its worker starts when needed, and is replaced if it dies."""

from collections import deque
from collections.abc import Callable

import anyio

from slackwater.actors.core.bus import Clock, MessageBus
from slackwater.actors.executor.sequence_end import facts_of
from slackwater.actors.executor.watchdog import Watchdog
from slackwater.actors.messages.admission import SlotReturned
from slackwater.actors.messages.tasks import DispatchOrders, WorkerStarted
from slackwater.actors.ports.workers.protocols import Worker, WorkerLostError, Workers
from slackwater.kinds.worker.failure import Failure
from slackwater.kinds.worker.orders import DropJob, Outcome, RunOrder, WarmUp
from slackwater.kinds.worker.runner import MAX_OPEN_JOBS, SEQUENCE_LIMIT_S

START_LIMIT_S = 3600.0  # importing the kinds is no item's work, and may take as long as planning
SUSPEND_S = 0.5  # the runtime's clock gains this much on the loop's only while the machine sleeps


class WorkerSupervisor:
    def __init__(
        self,
        workers: Workers,
        bus: MessageBus,
        clock: Clock,
        vacated: Callable[["WorkerSupervisor"], None],
    ) -> None:
        self._workers = workers
        self._bus = bus
        self._clock = clock
        self._vacated = vacated
        self._called = anyio.Event()
        self._life = anyio.CancelScope()
        self._drops: list[int] = []
        self._needs_warming = False
        self.dispatch: DispatchOrders | None = None
        self.open_jobs: deque[int] = deque(maxlen=MAX_OPEN_JOBS)
        """The tasks whose jobs its worker has rebuilt."""
        self._warm: set[tuple[str, str]] = set()
        self.starts = 0
        self.watchdog = Watchdog()

    def assign(self, dispatch: DispatchOrders) -> None:
        self.dispatch = dispatch
        first = dispatch.orders[0]
        if isinstance(first, RunOrder) and first.contract.seconds is not None:
            # Starting a worker and loading a job take many gaps, so that is done off the slot.
            way = first.job.kind, first.contract.device
            self._needs_warming = way not in self._warm
            if self._needs_warming:
                self._warm.add(way)
                self._bus.send(SlotReturned(dispatch.grant))
        for order in dispatch.orders[-MAX_OPEN_JOBS:]:
            if order.job.task in self.open_jobs:
                self.open_jobs.remove(order.job.task)
            self.open_jobs.append(order.job.task)
        self._called.set()

    def release(self, task: int, *, interrupt: bool) -> None:
        """Closes the task's job. `interrupt` also ends a sequence that the task is part of."""
        if interrupt and self.dispatch and any(o.job.task == task for o in self.dispatch.orders):
            self._life.cancel()
        if task in self.open_jobs:
            self.open_jobs.remove(task)
            self._drops.append(task)
            self._called.set()

    async def run(self) -> None:
        while True:
            ending: list[Outcome] | Failure | None = []
            with anyio.CancelScope() as self._life:
                try:
                    async with self._workers.start() as worker:
                        self.starts += 1
                        if worker.pid:
                            self._bus.send(WorkerStarted(worker.pid))
                        ending = await self._serve(worker)
                except WorkerLostError as error:
                    ending = Failure("crash", str(error))
            self.open_jobs.clear()
            self._drops.clear()
            self._warm.clear()
            if self.dispatch and ending is not None:
                self._end(self.dispatch, ending)
            while not self.dispatch:
                await self._next_call()

    async def _serve(self, worker: Worker) -> Failure | None:
        """Returns if an order is over its time, or with None if the worker has died while idle."""
        with self.watchdog.move_on_after(START_LIMIT_S) as timer:
            await worker.ready()
        if timer.cancelled_caught:
            raise WorkerLostError(f"its worker took over {START_LIMIT_S:g} s to import the kinds")
        while True:
            while self._drops:
                await worker.drop(DropJob(self._drops.pop()))
            if (dispatch := self.dispatch) is None:
                await self._next_call()
                if not worker.alive:
                    return None
                continue
            with self.watchdog.move_on_after(dispatch.limit_s + SEQUENCE_LIMIT_S) as timer:
                await self._execute(worker, dispatch)
            if timer.cancelled_caught:
                problem = (
                    f"it ran for over {dispatch.limit_s:g} s, the item_limit_s of its estimate"
                )
                return Failure("crash", problem)

    async def _execute(self, worker: Worker, dispatch: DispatchOrders) -> None:
        first, warming, self._needs_warming = dispatch.orders[0], self._needs_warming, False
        if warming and isinstance(first, RunOrder):
            self._end(dispatch, await worker.execute([WarmUp(first)]), teaches=False)
            return
        lead_s = self._clock() - anyio.current_time()
        outcomes = await worker.execute(dispatch.orders)
        self._end(dispatch, outcomes, self._clock() - anyio.current_time() < lead_s + SUSPEND_S)

    async def _next_call(self) -> None:
        await self._called.wait()
        self._called = anyio.Event()

    def _end(
        self, dispatch: DispatchOrders, outcomes: list[Outcome] | Failure, teaches: bool = False
    ) -> None:
        self.dispatch, self._needs_warming = None, False
        self._vacated(self)
        self._bus.send_all(facts_of(dispatch, outcomes, teaches=teaches))
