"""One seed of the fault campaign for streams: check every step, heal, and demand progress."""

from collections import Counter
from contextlib import suppress

import anyio

from slackwater.actors.runtime import Runtime
from slackwater.sim import audit
from slackwater.sim.chance import CALL_TIMEOUT_MS, FAULTS_END_MS, draw_scenario
from slackwater.sim.invariants import StepInvariants, require
from slackwater.sim.simulation import Simulation
from slackwater.storage.errors import UsageError

HEALTHY_MS = 600  # at the end, in which every request must be served
DRAIN_S = 1.0  # for the guarded streams to count as stopped, and the queues behind them to empty


async def check_streams(seed: int) -> Counter[str]:
    simulation = Simulation(scenario := draw_scenario(seed), seed)
    steps = StepInvariants(simulation)
    async with simulation.playing(observe=steps) as (runtime, callers):
        await _require_refusal_of_the_future(runtime)
        await anyio.sleep_until((FAULTS_END_MS + 2 * CALL_TIMEOUT_MS) / 1000)
        if simulation.faults.fired["lost_request"]:
            await _act_as_operator(simulation, runtime)
        await anyio.sleep_until((scenario.duration_ms - HEALTHY_MS) / 1000)
        healthy_from, healed = len(callers.frames), await runtime.statistics()
        await anyio.sleep_until(scenario.duration_ms / 1000)
        audit.audit_progress(healed, await runtime.statistics())
        await anyio.sleep(DRAIN_S)
        statistics, end = await runtime.statistics(), runtime.now()

    require(not steps.unanswered, "a request was never answered")
    audit.audit_nothing_is_left(statistics, callers.frames)
    audit.audit_recovery(scenario, callers.frames[healthy_from:])
    audit.audit_accusations(statistics, simulation.faults.fired)
    for name, stream in scenario.streams.items():
        frames = [frame for frame in callers.frames if frame.stream == name]
        audit.audit_outcomes(stream, frames, simulation.backend.executions)
        audit.audit_coverage(stream, frames, statistics.coverage[name].coverage, end)
    return Counter[str]({str(kind): count for kind, count in simulation.faults.fired.items()})


async def _require_refusal_of_the_future(runtime: Runtime) -> None:
    name, stream = next(iter(runtime.config.streams.items()))
    future = runtime.now() + 1
    with suppress(UsageError):
        if stream.generative:
            await runtime.generate(name, "0 ", captured_at=future)
        else:
            key = 0 if stream.queue == "latest_per_key" else None
            await runtime.infer(name, bytes(8), captured_at=future, key=key)
        require(False, "a capture time in the future was accepted")


async def _act_as_operator(simulation: Simulation, runtime: Runtime) -> None:
    """No counter can account for a request that never arrived, so someone has to look."""
    while simulation.backend.running():
        await anyio.sleep(0.001)
    for model in runtime.config.models_in_use():
        await runtime.declare_idle(model)
