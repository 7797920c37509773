"""What a simulation came to: each stream's metrics, and a trace of what ran."""

import hashlib
from collections import Counter
from collections.abc import Sequence
from operator import itemgetter

import msgspec

from slackwater.actors.terms.requests import Generation, Inference, Reason
from slackwater.actors.terms.supply import Coverage, Supply
from slackwater.sim.ports.backend import Execution
from slackwater.sim.scenarios.background import KIND, TaskRun
from slackwater.sim.scenarios.callers import Frame, frame_number
from slackwater.sim.scenarios.scenario import Scenario


class StreamReport(Coverage, frozen=True, kw_only=True):
    requests: int
    results: int
    best_variant_share: float
    refusals: dict[Reason, int]


class Report(msgspec.Struct, frozen=True, kw_only=True):
    digest: str
    """Of the trace."""
    load: float
    busy_share: float
    """Of the slots' time, taken by the streams."""
    task_items: int
    streams: dict[str, StreamReport]
    trace: bytes
    """JSON Lines: a header, then one line for each execution, with times in milliseconds."""


def report(
    scenario: Scenario,
    frames: Sequence[Frame],
    executions: Sequence[Execution],
    sequences: Sequence[TaskRun],
    end: float,
) -> Report:
    header = {
        "duration": _ms(end),
        "streams": {
            name: {"period": scenario.period_ms(name), "max_age": stream.max_age_ms}
            for name, stream in scenario.streams.items()
            if stream.max_age_ms
        },
    }
    ended = [execution for execution in executions if execution.end <= end]
    last_of_frame = {frame_number(execution.call.payload): execution for execution in executions}
    lines = [_line(scenario, frames, execution, last_of_frame) for execution in ended]
    sequences = [run for run in sequences if run.end <= end]
    lines += [
        {"task": KIND.name, "items": run.items, "start": _ms(run.start), "end": _ms(run.end)}
        for run in sequences
    ]
    lines.sort(key=itemgetter("start"))
    trace = msgspec.json.Encoder().encode_lines([header, *lines])
    busy_s = sum(max(0, min(end, each.end) - each.start) for each in executions)
    return Report(
        digest=hashlib.sha256(trace).hexdigest(),
        load=round(scenario.offered_load(), 3),
        busy_share=round(busy_s / end / scenario.slots, 3),
        task_items=sum(run.items for run in sequences),
        streams={
            name: _stream(scenario, name, [frame for frame in frames if frame.stream == name], end)
            for name in scenario.streams
        },
        trace=trace,
    )


def _line(
    scenario: Scenario, frames: Sequence[Frame], ran: Execution, last_of_frame: dict[int, Execution]
) -> dict[str, object]:
    frame = frames[frame_number(ran.call.payload)]
    models = [variant.model for variant in scenario.streams[frame.stream].choices(frame.stream)]
    delivered = isinstance(frame.outcome, Inference | Generation)
    return {
        # Only a line with "stream" is a delivery. Pieces and lost results merely took the slot.
        "stream" if delivered and last_of_frame[frame.number] is ran else "for": frame.stream,
        "capture": _ms(frame.captured_at),
        "start": _ms(ran.start),
        "end": _ms(ran.end),
        "variant": models.index(ran.call.model),
    }


def _stream(scenario: Scenario, name: str, frames: list[Frame], end: float) -> StreamReport:
    stream = scenario.streams[name]
    supply = Supply(msgspec.structs.replace(stream, period_ms=scenario.period_ms(name)), 0.0)
    served = [frame for frame in frames if isinstance(frame.outcome, Inference | Generation)]
    for frame in sorted(served, key=lambda frame: frame.ended_at):
        supply.deliver(frame.captured_at, frame.ended_at)
    best = stream.choices(name)[0].model
    by_best = sum(getattr(frame.outcome, "model", best) == best for frame in served)
    refusals = Counter(frame.outcome for frame in frames if isinstance(frame.outcome, str))
    return StreamReport(
        **msgspec.structs.asdict(supply.coverage(end)),
        requests=len(frames),
        results=len(served),
        best_variant_share=round(by_best / max(len(served), 1), 3),
        refusals=dict(sorted(refusals.items())),
    )


def _ms(seconds: float) -> float:
    return round(seconds * 1000, 6)
