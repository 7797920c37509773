"""One place in the pool of workers. Its worker starts when needed, and is replaced if it dies."""

from collections import deque
from collections.abc import Callable
from contextlib import suppress

import anyio

from slackwater.actors.messages.admission import Ended, GpuProbed
from slackwater.actors.messages.tasks import DispatchOrder, OrderEnded, WorkerStarted
from slackwater.actors.ports.workers import Worker, WorkerLostError, Workers
from slackwater.actors.post import Post
from slackwater.kinds.orders import DropJob, Failure, Outcome, Ran
from slackwater.kinds.runner import MAX_OPEN_JOBS


class Seat:
    def __init__(self, workers: Workers, post: Post, vacated: Callable[["Seat"], None]) -> None:
        self._workers = workers
        self._post = post
        self._vacated = vacated
        self._called = anyio.Event()
        self._life = anyio.CancelScope()
        self._drops: list[int] = []
        self.dispatch: DispatchOrder | None = None
        self.open_jobs: deque[int] = deque(maxlen=MAX_OPEN_JOBS)
        """The tasks whose jobs its worker has rebuilt."""
        self.starts = 0

    def assign(self, dispatch: DispatchOrder) -> None:
        self.dispatch = dispatch
        if (task := dispatch.order.job.task) in self.open_jobs:
            self.open_jobs.remove(task)
        self.open_jobs.append(task)
        self._called.set()

    def release(self, tasks: set[int], *, interrupt: bool) -> None:
        """Closes the jobs of these tasks. `interrupt` also ends a sequence of theirs."""
        if interrupt and self.dispatch and self.dispatch.order.job.task in tasks:
            self._life.cancel()
        for task in tasks.intersection(self.open_jobs):
            self.open_jobs.remove(task)
            self._drops.append(task)
            self._called.set()

    async def run(self) -> None:
        while True:
            lost = "it was cancelled"
            with anyio.CancelScope() as self._life:
                try:
                    async with self._workers.start() as worker:
                        self.starts += 1
                        self._post.send(WorkerStarted(worker.pid))
                        await self._serve(worker)
                    lost = ""
                except WorkerLostError as error:
                    lost = str(error)
            self.open_jobs.clear()
            self._drops.clear()
            if lost and self.dispatch:
                self._end(self.dispatch, Failure("crash", lost))
            while not self.dispatch:
                await self._next_call()

    async def _serve(self, worker: Worker) -> None:
        """Returns if the worker has died while idle, which is no fault of the next order."""
        while True:
            while self._drops:
                with suppress(WorkerLostError):
                    await worker.drop(DropJob(self._drops.pop()))
            if dispatch := self.dispatch:
                self._end(dispatch, await worker.execute(dispatch.order))
            else:
                await self._next_call()
                if not worker.alive:
                    return

    async def _next_call(self) -> None:
        await self._called.wait()
        self._called = anyio.Event()

    def _end(self, dispatch: DispatchOrder, outcome: Outcome) -> None:
        self.dispatch = None
        self._vacated(self)
        items = 0
        if isinstance(outcome, Ran) and not outcome.failure:
            items = len(outcome.results)
            if outcome.has_gpu is not None:
                self._post.send(GpuProbed(outcome.has_gpu))
        self._post.send(OrderEnded(dispatch.grant, outcome))
        self._post.send(Ended(dispatch.grant, items))
