"""A soak test at twice the capacity, with clients that time out and Triton killed repeatedly."""

import asyncio
import math
import random
import time
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import tritonclient.grpc.aio as triton
from gateway_setup import MODELS, BenchmarkResult, Gateway, random_frame, serial_triton, serving
from triton_server import TritonServer

LOAD = 2.0
KILLS = 10
FRAME_BYTES = 150_000
LEAVING_SHARE = 0.1
SETTLE_S = 3.0
RECOVERY_TIMEOUT_S = 30.0
SCRAPE_PERIOD_S = 2.0
MAX_RECOVERY_S = 2.0
# Allowed growth over the second half. Leaking one frame in a thousand would exceed it.
MAX_GROWTH_MIB = 8.0

# The guarded streams fit within the capacity, so each should be served. The period of the third
# stream raises the total load to `LOAD`.
_PERIODS_MS = {"detector": 66.0, "pose": 66.0}
_GUARDED_LOAD = sum(MODELS[name].p50_ms / period for name, period in _PERIODS_MS.items())
_PERIODS_MS["depth"] = MODELS["depth"].p50_ms / (LOAD - _GUARDED_LOAD)
STREAMS = {
    "detector": {"class": "protected", "period_ms": 66, "max_age_ms": 132},
    "pose": {"class": "high", "period_ms": 66, "max_age_ms": 132},
    "depth": {"class": "normal", "queue": "fifo", "capacity": 8, "max_age_ms": 500},
}
RESOURCE_GAUGES = (
    "slots_in_use",
    "quarantined_slots",
    "reservations",
    "payload_bytes",
    "open_requests",
)


class Restart(NamedTuple):
    """What was measured around one kill of Triton."""

    at_s: float
    memory_mib: float
    quarantined: float
    served_after_s: dict[str, float]

    def row(self) -> dict[str, str]:
        return {
            "killed at, s": f"{self.at_s:.0f}",
            "gateway's memory, MiB": f"{self.memory_mib:.0f}",
            "slots quarantined": f"{self.quarantined:g}",
            **{f"{name} served after, s": f"{s:.2f}" for name, s in self.served_after_s.items()},
        }


class Clients:
    def __init__(self, client: triton.InferenceServerClient) -> None:
        self._client = client
        self._frame = random_frame(FRAME_BYTES)
        self._rng = random.Random(0)
        self.outcomes: Counter[str] = Counter()
        self.served = {name: asyncio.Event() for name in STREAMS}

    async def camera(self, name: str) -> None:
        async with asyncio.TaskGroup() as calls:
            due = time.monotonic()
            while True:
                calls.create_task(self._call(name))
                due += _PERIODS_MS[name] / 1000
                await asyncio.sleep(due - time.monotonic())

    async def _call(self, name: str) -> None:
        leaves = self._rng.random() < LEAVING_SHARE
        timeout_s = self._rng.uniform(0.001, 0.02) if leaves else None
        try:
            result = await self._client.infer(name, self._frame, client_timeout=timeout_s)
        except triton.InferenceServerException as error:
            left = leaves and error.status() == "StatusCode.DEADLINE_EXCEEDED"
            self.outcomes["left" if left else error.message().split(":")[0]] += 1
        else:
            if "slackwater_stale" in result.get_response().parameters:
                self.outcomes["served stale"] += 1
            else:
                self.outcomes["served"] += 1
                self.served[name].set()


def run(venv: str, folder: Path, seconds: float) -> BenchmarkResult:
    with serial_triton(venv, folder) as server, serving(server, folder, STREAMS) as gateway:
        restarts, outcomes = asyncio.run(_soak(server, gateway, seconds))
        time.sleep(SETTLE_S)
        at_end = gateway.metrics()
    held = ", ".join(f"{name} {at_end[f'slackwater_{name}']:g}" for name in RESOURCE_GAUGES)
    method = (
        f"{seconds:g} s at {LOAD:g} times the capacity, with frames of {FRAME_BYTES:,} bytes, and "
        f"{LEAVING_SHARE:.0%} of the clients ready to leave early. A stream is served with its "
        "first fresh result, counted from when Triton is seen to be ready. Memory is the least "
        "since the last kill.\n"
        f"Outcomes: {', '.join(f'{name} {count:,}' for name, count in outcomes.most_common())}.\n"
        f"Still held {SETTLE_S:g} s after the last request: {held}."
    )
    return BenchmarkResult(
        [each.row() for each in restarts], method, list(failures(restarts, at_end))
    )


def failures(restarts: Sequence[Restart], at_end: Mapping[str, float]) -> Iterator[str]:
    for name in RESOURCE_GAUGES:
        if count := at_end[f"slackwater_{name}"]:
            yield f"{name} is {count:g} at the end"
    growth = restarts[-1].memory_mib - max(r.memory_mib for r in restarts[: len(restarts) // 2])
    if growth > MAX_GROWTH_MIB:
        yield f"memory grew by {growth:.0f} MiB in the second half"
    for restart in restarts:
        for name, after_s in restart.served_after_s.items():
            if after_s > MAX_RECOVERY_S:
                yield f"after the kill at {restart.at_s:.0f} s, {name} waited {after_s:.1f} s"
    if not any(restart.quarantined for restart in restarts):
        yield "no kill broke a call, so reconciliation was not put to the test"


async def _soak(
    server: TritonServer, gateway: Gateway, seconds: float
) -> tuple[list[Restart], Counter[str]]:
    restarts = []
    async with triton.InferenceServerClient(gateway.address) as client:
        clients, origin = Clients(client), time.monotonic()
        async with asyncio.TaskGroup() as tasks:
            cameras = [tasks.create_task(clients.camera(name)) for name in STREAMS]
            for kill in range(1, KILLS + 1):
                memory_mib = await _min_memory_mib(gateway, origin + seconds * kill / (KILLS + 1))
                at_s = time.monotonic() - origin
                restarts.append(
                    Restart(at_s, memory_mib, *await _restart(server, gateway, clients))
                )
            await asyncio.sleep(origin + seconds - time.monotonic())
            for camera in cameras:
                camera.cancel()
    return restarts, clients.outcomes


async def _min_memory_mib(gateway: Gateway, until: float) -> float:
    """Returns the minimum of resident memory, which a leak raises but a burst does not."""
    readings: list[float] = []
    while not readings or time.monotonic() < until:
        await asyncio.sleep(min(SCRAPE_PERIOD_S, until - time.monotonic()))
        readings.append((await asyncio.to_thread(gateway.metrics))["process_resident_memory_bytes"])
    return min(readings) / 2**20


async def _restart(
    server: TritonServer, gateway: Gateway, clients: Clients
) -> tuple[float, dict[str, float]]:
    """Kills and restarts Triton. Returns the quarantined slots and each stream's recovery time."""
    await asyncio.to_thread(server.kill)
    starting = asyncio.create_task(asyncio.to_thread(server.start))
    await asyncio.sleep(0.25)
    quarantined = (await asyncio.to_thread(gateway.metrics))["slackwater_quarantined_slots"]
    await starting
    back_at = time.monotonic()
    for served in clients.served.values():
        served.clear()

    async def delay(served: asyncio.Event) -> float:
        try:
            await asyncio.wait_for(served.wait(), RECOVERY_TIMEOUT_S)
        except TimeoutError:
            return math.inf
        return time.monotonic() - back_at

    delays = await asyncio.gather(*map(delay, clients.served.values()))
    return quarantined, dict(zip(STREAMS, delays, strict=True))
