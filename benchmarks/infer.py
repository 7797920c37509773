"""Measures the latency and memory that `runtime.infer` adds to a direct call of its backend."""

import argparse
import statistics
import tempfile
import time
from collections.abc import (
    Awaitable,
    Callable,
)

import anyio
import psutil
from markdown_report import print_report

import slackwater

CALLS = 20_000
PAYLOAD = bytes(150_000)
STREAM = slackwater.Stream(importance="protected", period_ms=33, deadline_ms=33, max_age_ms=66)


async def backend(payload: bytes) -> bytes:
    await anyio.lowlevel.checkpoint()
    return payload


async def median_us(call: Callable[[], Awaitable[object]], count: int) -> float:
    seconds = []
    for _ in range(count):
        started = time.perf_counter()
        await call()
        seconds.append(time.perf_counter() - started)
    return 1e6 * statistics.median(seconds)


async def measure(requests: int) -> dict[str, str]:
    config, process = slackwater.Config(streams={"model": STREAM}), psutil.Process()
    with tempfile.TemporaryDirectory() as project:
        backends = {"model": backend}
        async with slackwater.open_runtime(project, config=config, backends=backends) as runtime:
            direct = await median_us(lambda: backend(PAYLOAD), CALLS)
            governed = await median_us(lambda: runtime.infer("model", PAYLOAD), CALLS)
            before = process.memory_info().rss
            for _ in range(requests):
                await runtime.infer("model", PAYLOAD)
            growth = process.memory_info().rss - before
    return {
        "direct, µs": f"{direct:.0f}",
        "infer, µs": f"{governed:.0f}",
        "added, µs": f"{governed - direct:.0f}",
        "more requests": f"{requests:,}",
        "memory growth, KiB": f"{growth // 1024:,}",
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--requests",
        type=int,
        default=1_000_000,
        help="requests over which to measure memory growth",
    )
    requests = parser.parse_args().requests
    rows = [
        {"loop": loop, **anyio.run(measure, count, backend=loop)}
        for loop, count in (("asyncio", requests), ("trio", requests // 20))
    ]
    method = f"Medians of {CALLS:,} calls in a row, each through every actor."
    print_report(rows, method, ["slackwater", "anyio", "trio"])


if __name__ == "__main__":
    main()
