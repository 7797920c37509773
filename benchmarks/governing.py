"""Compares the governor's choice of cores and batches with fixed ones, and measures loop lag."""

import argparse
import itertools
import os
import statistics
import tempfile
import time
from pathlib import Path

import anyio
from loop_lag import TICK_S, record_lags
from markdown_report import dataset_name, print_report
from processes import in_fresh_process

import slackwater
from slackwater.actors.governor.batches import CostModel
from slackwater.actors.governor.tuning import Tuner

BATCHES = 1, 8, 64


def timed(
    photos: Path, cpus: int | None = None, batch: int | None = None, watch_loop: bool = False
) -> tuple[float, list[float]]:
    """Reconstructs, and returns the seconds and the loop's lags. `batch` turns off the tuning."""
    if batch:
        CostModel.batch = property(lambda self: batch, lambda self, learned: None)
        Tuner.observe = lambda *_, **__: None
    lags = []

    async def main(project: str) -> float:
        reconstruct, config = slackwater.reconstruct, slackwater.Config(cpus=cpus)
        async with (
            slackwater.open_runtime(project, config=config) as runtime,
            anyio.create_task_group() as tasks,
        ):
            if watch_loop:
                tasks.start_soon(record_lags, lags)
            started = time.perf_counter()
            await reconstruct(runtime, photos)
            tasks.cancel_scope.cancel()
            return time.perf_counter() - started

    with tempfile.TemporaryDirectory() as project:
        return anyio.run(main, project), lags


def row(photos: Path, repeats: int) -> dict[str, str]:
    _, lags = in_fresh_process(timed, photos, watch_loop=True)
    cores = len(os.sched_getaffinity(0))
    # Fewer cores are far slower, so one run with half of them represents all smaller counts.
    settings = [
        (None, None),
        *itertools.product([cores], BATCHES),
        (max(1, cores // 2), BATCHES[1]),
    ]
    seconds = {
        each: min(in_fresh_process(timed, photos, *each)[0] for _ in range(repeats))
        for each in settings
    }
    governed = seconds.pop((None, None))
    best = min(seconds, key=seconds.get)
    return {
        "photos": dataset_name(photos),
        "governed, s": f"{governed:.2f}",
        "best fixed, s": f"{seconds[best]:.2f} (cores {best[0]}, batch {best[1]})",
        "ratio": f"{governed / seconds[best]:.3f}",
        "loop lag p99, ms": f"{1000 * statistics.quantiles(lags, n=100)[-1]:.1f}",
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", metavar="PHOTOS_DIR", type=Path, nargs="+")
    parser.add_argument("--repeats", type=int, default=2)
    options = parser.parse_args()
    method = (
        f"`slackwater.reconstruct` into a new project, the best of {options.repeats}. Fixed "
        f"batches are {', '.join(map(str, BATCHES))}, within each kind's own limit. The lag is "
        f"that of a {1000 * TICK_S:g} ms timer on the caller's asyncio loop."
    )
    print_report(
        [row(photos, options.repeats) for photos in options.folders], method, ["slackwater"]
    )


if __name__ == "__main__":
    main()
