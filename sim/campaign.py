"""The fault campaign: each seed draws a scenario, checks every step, heals and demands progress."""

import logging
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import get_args

import anyio

from slackwater.actors.runtime import Runtime
from slackwater.sim import audit, virtual_time
from slackwater.sim.chance import CALL_TIMEOUT_MS, FAULTS_END_MS, draw_scenario
from slackwater.sim.faults import FaultKind
from slackwater.sim.invariants import InvariantError, StepInvariants, require
from slackwater.sim.scenario import Scenario
from slackwater.sim.simulation import Simulation
from slackwater.storage.errors import UsageError

HEALTHY_MS = 600  # at the end, in which every request must be served
DRAIN_S = 0.5
SEEDS_FOR_EVERY_FAULT = 50  # in so many, a kind of fault that never fires is a broken campaign


def run_campaign(seeds: Iterable[int]) -> Counter[FaultKind]:
    """How often each kind of fault fired. Raises `InvariantError` for the first seed that fails."""
    fired: Counter[FaultKind] = Counter()
    count = 0
    for count, seed in enumerate(seeds, 1):  # noqa: B007
        try:
            fired += check_scenario(draw_scenario(seed), seed)
        except Exception as error:
            replay = f"slackwater campaign --first {seed} --count 1"
            raise InvariantError(f"seed {seed}: {_innermost(error)}; replay: {replay}") from error
    if count >= SEEDS_FOR_EVERY_FAULT:
        idle = [kind for kind in get_args(FaultKind) if not fired[kind]]
        require(not idle, f"these faults never fired: {', '.join(idle)}")
    return fired


def check_scenario(scenario: Scenario, seed: int) -> Counter[FaultKind]:
    with _expecting_warnings():
        return virtual_time.run(lambda: _check(Simulation(scenario, seed)), seed=seed)


async def _check(simulation: Simulation) -> Counter[FaultKind]:
    scenario, steps = simulation.scenario, StepInvariants(simulation)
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
    return simulation.faults.fired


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


@contextmanager
def _expecting_warnings() -> Iterator[None]:
    logger = logging.getLogger("slackwater.streams")
    level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        yield
    finally:
        logger.setLevel(level)


def _innermost(error: BaseException) -> str:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return str(error) if isinstance(error, InvariantError) else repr(error)
