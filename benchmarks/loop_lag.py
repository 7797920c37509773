"""Measures event-loop lag: how late a short timer fires."""

import time
from collections.abc import (
    MutableSequence,
)

import anyio

TICK_S = 0.002


async def record_lags(lags: MutableSequence[float]) -> None:
    """Appends seconds to `lags` until it is cancelled."""
    while True:
        started = time.perf_counter()
        await anyio.sleep(TICK_S)
        lags.append(time.perf_counter() - started - TICK_S)
