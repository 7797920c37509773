"""One seed of the fault campaign for streams: check every step, heal, and demand progress."""

import logging
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import anyio

from slackwater.actors.client.runtime import Runtime
from slackwater.errors import UsageError
from slackwater.sim.campaign import audit
from slackwater.sim.campaign.invariants import StepInvariants, require
from slackwater.sim.campaign.random_scenario import (
    CALL_TIMEOUT_MS,
    FAULTS_END_MS,
    SPOILERS,
    draw_scenario,
)
from slackwater.sim.scenarios.simulation import Simulation

OPERATOR_ROUND_S = 0.25
HEALTHY_MS = 600  # at the end, in which every request must be served
DRAIN_S = 1.0  # for the guarded streams to count as stopped, and the queues behind them to empty


async def check_streams(seed: int) -> Counter[str]:
    with _alarms() as alarms:
        return await _check(seed, alarms)


async def _check(seed: int, alarms: list[str]) -> Counter[str]:
    simulation = Simulation(scenario := draw_scenario(seed), seed)
    steps = StepInvariants(simulation)
    async with simulation.playing(observe=steps) as (runtime, callers):
        await _require_refusal_of_the_future(runtime)
        await anyio.sleep_until((FAULTS_END_MS + 2 * CALL_TIMEOUT_MS) / 1000)
        healthy_at = (scenario.duration_ms - HEALTHY_MS) / 1000
        # Without a spoiler the counter proves every end, and nobody helps.
        if any(simulation.faults.fired[kind] for kind in SPOILERS):
            while anyio.current_time() < healthy_at - DRAIN_S:
                await _act_as_operator(simulation, runtime, steps, alarms)
                await anyio.sleep(OPERATOR_ROUND_S)
        await anyio.sleep_until(healthy_at)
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


async def _act_as_operator(
    simulation: Simulation, runtime: Runtime, steps: StepInvariants, alarms: list[str]
) -> None:
    """Frees only what the runtime has asked for, and only while none of its calls runs."""
    for model, told in (await runtime.statistics()).reconciliation.items():
        if told.awaiting_operator and not steps.runs_unanswered_call(model):
            asked = any(f"declare_idle({model!r})" in alarm for alarm in alarms)
            require(asked, "a slot waits for the operator, who was not told")
            needless = steps.holds_call_from_before(model, simulation.backend.known_restart_at)
            require(not needless, "a slot waits for the operator, though a restart has freed it")
            await runtime.declare_idle(model)


@contextmanager
def _alarms() -> Iterator[list[str]]:
    """Takes the errors that the streams log, in place of the log's handlers."""
    alarms: list[str] = []

    def intercept(record: logging.LogRecord) -> bool:
        alarms.append(record.getMessage())
        return False

    logger = logging.getLogger("slackwater.streams")
    logger.addFilter(intercept)
    try:
        yield alarms
    finally:
        logger.removeFilter(intercept)
