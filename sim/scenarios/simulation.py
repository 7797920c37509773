"""Plays a scenario against the production actors, in virtual time."""

from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from weakref import WeakValueDictionary

import trio

from slackwater.actors.client.runtime import Runtime
from slackwater.actors.messages import Message
from slackwater.actors.ports.backend import Backends
from slackwater.sim import virtual_time
from slackwater.sim.ports.backend import SimulatedBackend, WithoutCounter
from slackwater.sim.scenarios.background import KIND, BackgroundTask
from slackwater.sim.scenarios.callers import Buffer, Callers
from slackwater.sim.scenarios.faults import Fault, Faults
from slackwater.sim.scenarios.report import Report, report
from slackwater.sim.scenarios.scenario import Policy, Scenario
from slackwater.sim.world import World


class Simulation:
    def __init__(self, scenario: Scenario, seed: int) -> None:
        self.scenario = scenario
        self._seed = seed
        self.background = BackgroundTask(scenario, seed)
        self.world = World(seed, cost=self.background.cost, overhead_s=self.background.overhead_s)
        self.faults = Faults(scenario.faults, seed, trio.current_time)
        self.copies: WeakValueDictionary[int, Buffer] = WeakValueDictionary()
        """Of the cameras' frames, by id, for as long as they are in memory."""
        self.backend = SimulatedBackend(
            scenario.costs(),
            self.world.host.now,
            seed=seed,
            slots=scenario.slots,
            faults=self.faults,
            tells_uptime=scenario.backend_tells_uptime,
        )

    @asynccontextmanager
    async def playing(
        self, policy: Policy = "governor", observe: Callable[[Message], None] | None = None
    ) -> AsyncIterator[tuple[Runtime, Callers]]:
        """The cameras film and the faults strike for as long as the block lasts."""
        config = self.scenario.config(policy)
        # Without faults every reply comes, so reading counters would only cost time.
        backend = self.backend if self.scenario.faults else WithoutCounter(self.backend)
        backends: Backends = dict.fromkeys(config.models_in_use(), backend)
        async with (
            self.world.open_runtime(
                kinds=[KIND], config=config, backends=backends, observe=observe
            ) as runtime,
            trio.open_nursery() as tasks,
        ):
            callers = Callers(self.scenario, runtime, self.faults, self._seed, self.copies)
            if self.scenario.task:
                tasks.start_soon(self.background.submit, runtime)
            for stream in self.scenario.streams:
                tasks.start_soon(callers.film, stream, tasks)
            for fault in self.scenario.faults:
                if fault.is_moment:
                    tasks.start_soon(self._strike, fault)
            yield runtime, callers
            tasks.cancel_scope.cancel()

    async def _strike(self, fault: Fault) -> None:
        await trio.sleep_until(fault.at_ms / 1000)
        self.faults.fired[fault.kind] += 1
        if fault.kind == "restart":
            self.backend.restart(fault.for_ms / 1000)
        elif fault.kind == "suspend":
            self.world.host.suspend(fault.for_ms / 1000)
        else:
            for model in [fault.target] if fault.target else self.scenario.models_in_use():
                self.backend.count_foreign_calls(model, round(fault.factor or 1))


def simulate(scenario: Scenario, *, seed: int = 1, policy: Policy = "governor") -> Report:
    """The same arguments give the same report, in any process."""

    async def main() -> Report:
        simulation = Simulation(scenario, seed)
        async with simulation.playing(policy) as (runtime, callers):
            await trio.sleep_until(scenario.duration_ms / 1000)
            return report(
                scenario,
                callers.frames,
                simulation.backend.executions,
                simulation.background.sequences,
                runtime.now(),
            )

    return virtual_time.run(main, seed=seed)
