"""What must hold once a simulation has healed and drained, worked out anew from its frames."""

import math
from collections import Counter
from collections.abc import Sequence

from slackwater.actors.client.runtime import Statistics
from slackwater.actors.terms.requests import Generation, Inference
from slackwater.actors.terms.streams import Stream
from slackwater.actors.terms.supply import Coverage
from slackwater.sim.campaign.invariants import require
from slackwater.sim.campaign.random_scenario import SPOILERS
from slackwater.sim.ports.backend import Execution
from slackwater.sim.scenarios.callers import Frame, frame_number
from slackwater.sim.scenarios.faults import FaultKind
from slackwater.sim.scenarios.scenario import Scenario

TOLERANCE_S = 1e-6
TIE_S = 1e-9  # a punctual camera's supply can end exactly on a sample


def audit_nothing_is_left(statistics: Statistics, frames: Sequence[Frame]) -> None:
    require(all(frame.outcome for frame in frames), "a request never ended")
    budget = statistics.budget
    require(not statistics.governor.slots_in_use, "a slot is lost")
    require(not (budget.reservations or budget.payload_bytes), "a reservation is leaked")
    require(not budget.token_accounts, "a token account is leaked")
    require(not statistics.executor.open_calls, "a call is still awaited")
    require(not any(statistics.queue.waiting.values()), "a request still waits")


def audit_recovery(scenario: Scenario, frames: Sequence[Frame]) -> None:
    """Once healed, all is served; or under overload, all that is guarded."""
    for frame in frames:
        if scenario.offered_load() < 1 or scenario.streams[frame.stream].guarded:
            served = isinstance(frame.outcome, Inference | Generation)
            require(served, f"{frame.stream} has not recovered: a request ended as {frame.outcome}")


def audit_progress(healed: Statistics, later: Statistics) -> None:
    for name, stream in later.coverage.items():
        before = healed.coverage[name].coverage.background_progress_breaches
        kept = stream.coverage.background_progress_breaches == before
        require(kept, f"{name} is short of its minimum progress, though there is room")


def audit_accusations(statistics: Statistics, fired: Counter[FaultKind]) -> None:
    if not any(fired[kind] for kind in SPOILERS):
        for model in statistics.reconciliation.values():
            require(not model.foreign_calls, "our own calls were taken for another caller's")
            require(not model.resets, "a reset was seen where there was none")


def audit_outcomes(stream: Stream, frames: Sequence[Frame], ran: Sequence[Execution]) -> None:
    tokens: Counter[int] = Counter()
    for execution in ran:
        tokens[frame_number(execution.call.payload)] += execution.call.max_tokens or 0
    for frame in frames:
        outcome = frame.outcome
        if stream.queue == "never_drop":
            require(outcome not in ("stale", "superseded", "queue_full"), "never_drop dropped")
        if stream.queue == "latest":
            require(outcome != "queue_full", "a latest stream could not replace its frame")
        if stream.generative:
            ceiling = stream.generative.max_total_tokens
            require(tokens[frame.number] <= ceiling, "a job went over its token ceiling")
        if isinstance(outcome, Inference):
            served = frame_number(outcome.value.call.payload)
            require(served == frame.number, "a caller got another frame's result")
        if isinstance(outcome, Inference | Generation):
            late_s = frame.ended_at - frame.captured_at - _max_age_s(stream)
            if abs(late_s) > TOLERANCE_S:
                require(outcome.fresh == (late_s < 0), "a result's freshness is wrong")


def audit_coverage(stream: Stream, frames: Sequence[Frame], told: Coverage, end: float) -> None:
    if not (stream.period_ms and stream.max_age_ms):
        return
    period, max_age = stream.period_ms / 1000, _max_age_s(stream)
    served = sorted(
        (frame.ended_at, frame.captured_at)
        for frame in frames
        if isinstance(frame.outcome, Inference | Generation)
    )
    supplies = [(at, capture + max_age) for at, capture in served if at <= capture + max_age]

    first = stream.phase_ms / 1000 or period
    samples = [first + k * period for k in range(1 + math.floor((end - first) / period))]
    hits = sum(
        any(start - TIE_S <= at <= stop + TIE_S for start, stop in supplies) for at in samples
    )
    missed = 1000 - 1000 * hits // len(samples)
    require(told.consumer_miss_permille == missed, "consumer coverage is wrong")

    windows = math.floor(end / period)
    supplied = {math.floor(start / period) for start, _ in supplies} - {windows}
    missed = 1000 - 1000 * len(supplied) // windows
    require(told.window_miss_permille == missed, "window coverage is wrong")

    gap = max(
        start - max((stop for before, stop in supplies if before < start), default=0)
        for start in [*(start for start, _ in supplies), end]
    )
    require(abs(told.longest_gap_ms / 1000 - max(gap, 0)) < TOLERANCE_S, "the longest gap is wrong")


def _max_age_s(stream: Stream) -> float:
    return (stream.max_age_ms or math.inf) / 1000
