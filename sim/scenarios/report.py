"""The result of a simulation: each stream's metrics, and a trace of every call and sequence."""

import hashlib
from collections import Counter
from collections.abc import Sequence
from operator import itemgetter

import msgspec

from slackwater.actors.terms.coverage_meter import Coverage, CoverageMeter
from slackwater.actors.terms.requests import Reason
from slackwater.sim.ports.backend import Execution
from slackwater.sim.scenarios.background_task import BACKGROUND_KIND, SequenceRecord
from slackwater.sim.scenarios.cameras import Frame, frame_number
from slackwater.sim.scenarios.scenario import Scenario


class StreamReport(Coverage, frozen=True, kw_only=True):
    """A stream's coverage, with the counts of its requests, results and refusals."""

    requests: int
    results: int
    best_variant_share: float
    """The share of the results that came from the variant of the highest quality."""
    refusals: dict[Reason, int]


class SimulationReport(msgspec.Struct, frozen=True, kw_only=True):
    """What `simulate` returns."""

    digest: str
    """The SHA-256 of the trace."""
    load: float
    """The share of the slots' time that the best variants would need at their median latencies."""
    busy_share: float
    """The share of the slots' time that the streams used."""
    task_items: int
    """How many items the background task finished."""
    streams: dict[str, StreamReport]
    trace: bytes
    """JSON Lines: a header, then a line for each call and sequence, with times in milliseconds."""


def build_report(
    scenario: Scenario,
    frames: Sequence[Frame],
    executions: Sequence[Execution],
    sequences: Sequence[SequenceRecord],
    end: float,
) -> SimulationReport:
    header = {
        "duration": _ms(end),
        "streams": {
            name: {"period": scenario.period_ms(name), "max_age": stream.max_age_ms}
            for name, stream in scenario.streams.items()
            if stream.max_age_ms
        },
    }
    ended = [execution for execution in executions if execution.end <= end]
    last_execution_by_frame = {
        frame_number(execution.call.payload): execution for execution in executions
    }
    lines = [
        _trace_line(scenario, frames, execution, last_execution_by_frame) for execution in ended
    ]
    sequences = [run for run in sequences if run.end <= end]
    lines += [
        {
            "task": BACKGROUND_KIND.name,
            "items": run.items,
            "start": _ms(run.start),
            "end": _ms(run.end),
        }
        for run in sequences
    ]
    lines.sort(key=itemgetter("start"))
    trace = msgspec.json.Encoder().encode_lines([header, *lines])
    busy_s = sum(max(0, min(end, each.end) - each.start) for each in executions)
    return SimulationReport(
        digest=hashlib.sha256(trace).hexdigest(),
        load=round(scenario.offered_load(), 3),
        busy_share=round(busy_s / end / scenario.slots, 3),
        task_items=sum(run.items for run in sequences),
        streams={
            name: _stream_report(
                scenario, name, [frame for frame in frames if frame.stream == name], end
            )
            for name in scenario.streams
        },
        trace=trace,
    )


def _trace_line(
    scenario: Scenario,
    frames: Sequence[Frame],
    execution: Execution,
    last_execution_by_frame: dict[int, Execution],
) -> dict[str, object]:
    frame = frames[frame_number(execution.call.payload)]
    models = [
        variant.model for variant in scenario.streams[frame.stream].allowed_variants(frame.stream)
    ]
    is_delivery = frame.was_served and last_execution_by_frame[frame.number] is execution
    return {
        # The stream's name is under "stream" if the call delivered a result, and under "for" if it
        # did not: a call whose result was lost, or any but the last call of a text generation.
        "stream" if is_delivery else "for": frame.stream,
        "capture": _ms(frame.captured_at),
        "start": _ms(execution.start),
        "end": _ms(execution.end),
        "variant": models.index(execution.call.model),
    }


def _stream_report(scenario: Scenario, name: str, frames: list[Frame], end: float) -> StreamReport:
    stream = scenario.streams[name]
    meter = CoverageMeter(msgspec.structs.replace(stream, period_ms=scenario.period_ms(name)), 0.0)
    served = [frame for frame in frames if frame.was_served]
    for frame in sorted(served, key=lambda frame: frame.ended_at):
        meter.deliver(frame.captured_at, frame.ended_at)
    best = stream.allowed_variants(name)[0].model
    # A generative stream has only one variant, so its results name no model and count as the best.
    served_by_best = sum(getattr(frame.outcome, "model", best) == best for frame in served)
    refusals = Counter(frame.outcome for frame in frames if isinstance(frame.outcome, str))
    return StreamReport(
        **msgspec.structs.asdict(meter.coverage(end)),
        requests=len(frames),
        results=len(served),
        best_variant_share=round(served_by_best / max(len(served), 1), 3),
        refusals=dict(sorted(refusals.items())),
    )


def _ms(seconds: float) -> float:
    return round(seconds * 1000, 6)
