"""A governed reconstruction beside fixed cores and batches, and what it costs the host's loop."""

import argparse
import itertools
import multiprocessing
import os
import statistics
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import anyio
from loop_lag import TICK_S, record_lags
from markdown_report import name_of, print_report

import slackwater
from slackwater.actors.governor.batches import Costs
from slackwater.actors.governor.tuning import Tuner

BATCHES = 1, 8, 64


def timed(photos, cpus=None, batch=None, watch_loop=False):
    """The seconds, and how late each tick of the loop came. A `batch` switches learning off."""
    if batch:
        Costs.batch = property(lambda self: batch, lambda self, learned: None)
        Tuner.observe = lambda *_, **__: None
    lags = []

    async def main(project):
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


def alone(*arguments, **options):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        return process.submit(timed, *arguments, **options).result()


def row(photos, repeats):
    _, lags = alone(photos, watch_loop=True)
    most = len(os.sched_getaffinity(0))
    # Half the cores, at one batch size, stand for every smaller number: they lose by far.
    settings = [(None, None), *itertools.product([most], BATCHES), (max(1, most // 2), BATCHES[1])]
    seconds = {each: min(alone(photos, *each)[0] for _ in range(repeats)) for each in settings}
    governed = seconds.pop((None, None))
    best = min(seconds, key=seconds.get)
    return {
        "photos": name_of(photos),
        "governed, s": f"{governed:.2f}",
        "best fixed, s": f"{seconds[best]:.2f} (cores {best[0]}, batch {best[1]})",
        "ratio": f"{governed / seconds[best]:.3f}",
        "loop lag p99, ms": f"{1000 * statistics.quantiles(lags, n=100)[-1]:.1f}",
    }


def main():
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
