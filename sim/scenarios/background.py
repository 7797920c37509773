"""A scenario's endless task, and a record of its sequences."""

import math
import random
from typing import NamedTuple

import anyio

from slackwater.actors.client.runtime import Runtime
from slackwater.kinds.contract import Contract, Estimate, Inputs, Item, Job, Kind, Work
from slackwater.sim.scenarios.scenario import Scenario


class Chores(Job):
    count: int

    def plan(self, inputs: Inputs) -> list[Item]:
        return [Item(str(number)) for number in range(self.count)]

    def estimate(self) -> Estimate:
        return Estimate(device="gpu")

    def run(self, work: Work) -> None:
        """Its time is virtual, so there is nothing to do."""


KIND = Kind("background", 1, Chores.rebuild)


class TaskRun(NamedTuple):
    items: int
    start: float
    end: float


class BackgroundTask:
    def __init__(self, scenario: Scenario, seed: int) -> None:
        self._scenario = scenario
        self._rng = random.Random(f"task {seed}")
        self.overhead_s = scenario.task.sequence_overhead_ms / 1000 if scenario.task else 0.0
        self.sequences: list[TaskRun] = []

    async def submit(self, runtime: Runtime) -> None:
        assert self._scenario.task
        # No item takes less than half the median, so these outlast the scenario.
        count = math.ceil(2 * self._scenario.duration_ms / self._scenario.task.item.p50_ms)
        await runtime.submit(KIND, Chores(count=count))

    def cost(self, kind: str, items: int, contract: Contract) -> float:
        assert self._scenario.task
        seconds = sum(self._scenario.task.item.draw_s(self._rng) for _ in range(items))
        now = anyio.current_time()
        self.sequences.append(TaskRun(items, now, now + self.overhead_s + seconds))
        return seconds
