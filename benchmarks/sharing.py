"""Runs a protected 30 Hz model and SIFT matching on one core: governed, ungoverned and niced."""

import hashlib
import itertools
import os
import statistics
import tempfile
import time

import anyio
import psutil
from markdown_report import print_report
from matching_jobs import KINDS, match, submit_inputs

import slackwater
from slackwater.actors.ports.host import LocalHost
from slackwater.actors.terms.coverage_meter import Coverage, CoverageMeter

PERIOD_MS = 1000 / 30
STREAM = slackwater.Stream(
    importance="protected", period_ms=PERIOD_MS, deadline_ms=PERIOD_MS, max_age_ms=2 * PERIOD_MS
)
MODEL_CPU_S = PERIOD_MS / 2000  # half a period
PHOTOS, FEATURES = 12, 8192
REPEATS = 3
# Each mode sets which tasks share the stream's slot, and whether workers have low priority.
MODES = {"governed": ("all", True), "ungoverned": ("none", False), "under nice": ("none", True)}
_BLOCK = bytes(50_000)
_CONFINE = LocalHost.confine


def model(frame: bytes) -> None:
    """Computes for half a period of this thread's own processor time, without the GIL."""
    until = time.thread_time() + MODEL_CPU_S
    while time.thread_time() < until:
        hashlib.sha256(_BLOCK)


async def run_camera(runtime: slackwater.Runtime, supply: CoverageMeter) -> None:
    async def call(captured_at: float) -> None:
        try:
            await runtime.infer("model", b"", captured_at=captured_at)
        except slackwater.RefusedError:
            return
        supply.deliver(captured_at, runtime.now())

    async with anyio.create_task_group() as calls:
        started = runtime.now()
        for frame in itertools.count():
            captured_at = started + frame * PERIOD_MS / 1000
            await anyio.sleep(max(0, captured_at - runtime.now()))
            calls.start_soon(call, min(captured_at, runtime.now()))


async def measure(tasks_on_slots: str, with_stream: bool) -> tuple[float, str, Coverage]:
    """Returns the matching's seconds and digest, and the stream's coverage meanwhile."""
    config = slackwater.Config(cpus=1, tasks_on_slots=tasks_on_slots, streams={"model": STREAM})
    with tempfile.TemporaryDirectory() as project:
        options = {"kinds": KINDS, "config": config, "backends": {"model": model}}
        async with slackwater.open_runtime(project, **options) as runtime:
            inputs = await submit_inputs(runtime, PHOTOS, FEATURES)
            # Warm up with a different ratio, so that the timed run can reuse no result.
            await match(runtime, inputs, "cpu", 0.5)
            async with anyio.create_task_group() as tasks:
                started = runtime.now()
                supply = CoverageMeter(STREAM, started)
                if with_stream:
                    tasks.start_soon(run_camera, runtime, supply)
                digest = await match(runtime, inputs, "cpu", 0.99)
                tasks.cancel_scope.cancel()
                return runtime.now() - started, digest, supply.coverage(runtime.now())


def run(
    tasks_on_slots: str, low_priority: bool, with_stream: bool = True
) -> tuple[float, str, Coverage]:
    LocalHost.confine = _CONFINE if low_priority else lambda *_: False
    return anyio.run(measure, tasks_on_slots, with_stream)


def main() -> None:
    psutil.Process().cpu_affinity([max(os.sched_getaffinity(0))])
    turns = [[run("none", True, False), *(run(*w) for w in MODES.values())] for _ in range(REPEATS)]
    alone, *others = (tuple(zip(*runs, strict=True)) for runs in zip(*turns, strict=True))
    alone_s, rows = statistics.median(alone[0]), []
    for name, (seconds, digests, coverages) in zip(MODES, others, strict=True):
        missed = max(coverage.consumer_miss_permille for coverage in coverages)
        shares = [2 * alone_s / each for each in seconds]
        least, typical, most = min(shares), statistics.median(shares), max(shares)
        rows.append(
            {
                "matching is": name,
                "consumer coverage": f"{1 - missed / 1000:.1%}",
                "peak age, ms": f"{max(coverage.peak_age_ms for coverage in coverages):.0f}",
                "its share of the other half": f"{typical:.0%} ({least:.0%} to {most:.0%})",
                "digest": "unchanged" if set(digests) == {alone[1][0]} else "CHANGED",
            }
        )
    method = (
        f"All processes on one core. The model computes for half of each period. {PHOTOS} photos "
        f"of {FEATURES:,} SIFT features are matched in all pairs, which takes {alone_s:.1f} s "
        "alone; the share is that time over half of the time taken beside the stream. It is the "
        f"median of {REPEATS} runs, and coverage and age are the worst."
    )
    print_report(rows, method, ["slackwater"])


if __name__ == "__main__":
    main()
