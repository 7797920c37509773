"""Filling in the page of `slackwater simulate`: what ran when, and how old each result grew."""

import itertools
from collections.abc import Mapping

import msgspec

from slackwater.pages import page
from slackwater.sim.scenarios.report import Report
from slackwater.sim.scenarios.scenario import Policy, Scenario

# Of each policy: about 1.5 MB, and some minutes of a busy slot.
MAX_EXECUTIONS = 50_000
# The hues of successive streams, which a golden angle keeps apart however many there are.
FIRST_HUE, HUE_STEP = 210, 137.5

_TASK = -1


class _Line(msgspec.Struct, rename={"taken_for": "for"}):
    """Of the trace."""

    start: float
    end: float
    stream: str | None = None
    taken_for: str | None = None
    capture: float = 0.0
    variant: int = 0


def render_simulation(scenario: Scenario, seed: int, reports: Mapping[Policy, Report]) -> bytes:
    """From the reports by policy. The script knows streams by number, so no name is in it."""
    hues = [(FIRST_HUE + HUE_STEP * number) % 360 for number in range(len(scenario.streams))]
    labels = [
        f'<i style="background: hsl({hue} 65% 52%)"></i>{page.text(name)}'
        for name, hue in zip(scenario.streams, hues, strict=True)
    ]
    runs = [_executions(scenario, report) for report in reports.values()]
    cut = [run[-1][1] for run in runs if len(run) == MAX_EXECUTIONS]
    data = {
        "duration": min([scenario.duration_ms, *cut]),
        "slots": scenario.slots,
        "hues": hues,
        "maxAges": [stream.max_age_ms for stream in scenario.streams.values()],
        "runs": runs,
    }
    rows = [_charts("Slots" if scenario.slots > 1 else "Slot", "slots", len(runs))]
    rows += [_charts(label, str(number), len(runs)) for number, label in enumerate(labels)]
    return page.fill(
        page.source(__name__, "simulation.html"),
        summary=_summary(scenario, seed, reports),
        streams=_streams(scenario, labels, reports),
        policies="".join(f"<th>{policy}</th>" for policy in reports),
        charts="".join(rows),
        cut=f" Only the first {MAX_EXECUTIONS:,} executions are drawn." if cut else "",
        data=msgspec.json.encode(data).decode(),
    )


def _executions(scenario: Scenario, report: Report) -> list[tuple[int, float, float, int, object]]:
    """Each has its stream, start, end, variant, and the capture that it delivered, if any."""
    numbers = {name: number for number, name in enumerate(scenario.streams)}
    lines = itertools.islice(report.trace.splitlines(), 1, MAX_EXECUTIONS + 1)
    return [
        (
            numbers.get(line.stream or line.taken_for or "", _TASK),
            round(line.start, 3),
            round(line.end, 3),
            line.variant,
            round(line.capture, 3) if line.stream else None,
        )
        for line in map(msgspec.json.Decoder(_Line).decode, lines)
    ]


def _charts(label: str, subject: str, runs: int) -> str:
    canvases = (f'<canvas data-run="{n}" data-subject="{subject}"></canvas>' for n in range(runs))
    return page.row([label, *canvases])


def _summary(scenario: Scenario, seed: int, reports: Mapping[Policy, Report]) -> str:
    figures = [("Offered load", f"{scenario.offered_load():.0%}")]
    figures += [(f"Slots busy, {policy}", f"{r.busy_share:.0%}") for policy, r in reports.items()]
    if scenario.task:
        figures.append(("Task items in the gaps", f"{reports['governor'].task_items:,}"))
    figures += [("Duration", f"{scenario.duration_ms / 1000:g} s"), ("Seed", str(seed))]
    return page.figures(figures)


def _streams(scenario: Scenario, labels: list[str], reports: Mapping[Policy, Report]) -> str:
    rows = []
    for (name, stream), label in zip(scenario.streams.items(), labels, strict=True):
        for number, (policy, report) in enumerate(reports.items()):
            told = report.streams[name]
            misses = told.window_miss_permille, told.consumer_miss_permille
            cells = [
                "" if number else f"{label} <small>{stream.importance}</small>",
                policy,
                f"{told.results:,} of {told.requests:,}",
                *("-" if permille is None else f"{permille / 10:.1f}%" for permille in misses),
                *(f"{ms:,.1f}" for ms in (told.longest_gap_ms, told.mean_age_ms, told.peak_age_ms)),
            ]
            rows.append(page.row(cells))
    return "".join(rows)
