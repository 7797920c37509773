"""Stand-ins for worker processes: the real runner, in this process, taking virtual time."""

import itertools
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager

import anyio

from slackwater.actors.ports.workers import WorkerLostError
from slackwater.kinds.contract import Contract
from slackwater.kinds.orders import DropJob, Order, Outcome, RunOrder
from slackwater.kinds.runner import Runner

START_S = 0.05
PLAN_S = 0.001

Cost = Callable[[str, int, Contract], float]
"""The seconds of a sequence, from its kind, its number of items and its contract."""


def ten_ms_an_item(kind: str, items: int, contract: Contract) -> float:
    return 0.01 * items


class SimulatedWorker:
    def __init__(self, pid: int, runner: Runner, cost: Cost) -> None:
        self.pid = pid
        self.alive = True
        self._runner = runner
        self._cost = cost
        self._working = anyio.CancelScope()

    def kill(self) -> None:
        self.alive = False
        self._working.cancel()

    async def execute(self, order: Order) -> Outcome:
        seconds = PLAN_S
        if isinstance(order, RunOrder):
            seconds = self._cost(order.job.kind, len(order.items), order.contract)
        if self.alive:
            with anyio.CancelScope() as self._working:
                outcome = self._runner.execute(order)
                await anyio.sleep(seconds)
                return outcome
        raise WorkerLostError("its worker process was killed by signal 9")

    async def drop(self, job: DropJob) -> None:
        self._runner.drop(job.task)


class SimulatedWorkers:
    def __init__(self, new_runner: Callable[[], Runner], cost: Cost) -> None:
        self._new_runner = new_runner
        self._cost = cost
        self._pids = itertools.count(1)
        self.running: list[SimulatedWorker] = []

    @asynccontextmanager
    async def start(self) -> AsyncIterator[SimulatedWorker]:
        await anyio.sleep(START_S)
        runner = self._new_runner()
        worker = SimulatedWorker(next(self._pids), runner, self._cost)
        self.running.append(worker)
        try:
            yield worker
        finally:
            self.running.remove(worker)
            runner.close()
