"""Measures the event-loop lag and the memory that a plan of many items causes."""

import argparse
import statistics
import tempfile
import time
from array import array
from collections.abc import (
    Awaitable,
    Callable,
    Iterable,
    Sequence,
)
from contextlib import suppress

import anyio
import psutil
from loop_lag import TICK_S, record_lags
from markdown_report import print_report
from small_jobs import COUNT, INCREMENT

import slackwater

MEMORY_PERIOD_S = 0.1
MEMORY = "512MiB"


def resident_bytes(processes: Iterable[psutil.Process]) -> int:
    total = 0
    for process in processes:
        with suppress(psutil.Error):
            total += process.memory_info().rss
    return total


async def measure_step(work: Callable[[], Awaitable[object]]) -> tuple[float, Sequence[float], int]:
    """Awaits `work`, and returns its seconds, the event loop's lags and the peak memory."""
    lags, peak, this_process = array("d"), 0, psutil.Process()

    async def read_memory() -> None:
        nonlocal peak
        while True:
            workers = await anyio.to_thread.run_sync(this_process.children)
            peak = max(peak, resident_bytes([this_process, *workers]))
            await anyio.sleep(MEMORY_PERIOD_S)

    started = time.perf_counter()
    async with anyio.create_task_group() as watchers:
        watchers.start_soon(record_lags, lags)
        watchers.start_soon(read_memory)
        kept = await work()
        watchers.cancel_scope.cancel()
    seconds = time.perf_counter() - started
    del kept  # freed only now, because freeing a million results is not the runtime's work
    return seconds, lags, peak


async def measure(folder: str, items: int) -> list[dict[str, str]]:
    config, rows = slackwater.Config(memory=MEMORY), []
    async with slackwater.open_runtime(folder, kinds=[COUNT, INCREMENT], config=config) as runtime:
        numbers = await runtime.submit(COUNT, {"items": items})

        async def increment() -> None:
            await (await runtime.submit(INCREMENT, each={"numbers": numbers})).wait()

        async def read() -> dict[str, int]:
            results = await numbers.result(int)
            assert len(results) == items
            return results

        for name, work in (
            ("plan and run", numbers.wait),
            ("a dependant, item by item", increment),
            ("`result`", read),
        ):
            seconds, lags, peak = await measure_step(work)
            rows.append(
                {
                    "items": f"{items:,}",
                    "step": name,
                    "seconds": f"{seconds:.1f}",
                    "lag p99, ms": f"{statistics.quantiles(lags, n=100)[-1] * 1000:.1f}",
                    "worst, ms": f"{max(lags) * 1000:.0f}",
                    "peak, MiB": f"{peak >> 20}",
                }
            )
    return rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--items", type=int, default=1_000_000)
    with tempfile.TemporaryDirectory() as folder:
        rows = anyio.run(measure, folder, parser.parse_args().items)
    method = (
        f"One run on asyncio, with {MEMORY} of memory allowed. The lag is that of a "
        f"{1000 * TICK_S:g} ms timer. Memory is resident, of the application and its workers."
    )
    print_report(rows, method, ["slackwater"])


if __name__ == "__main__":
    main()
