"""A timeout for a worker. Time during which the event loop is blocked does not count."""

from collections.abc import Iterator
from contextlib import contextmanager

import anyio

TICK_S = 0.25


class Watchdog:
    """Measures time in ticks, each of which counts as `TICK_S` however late it comes.

    While the application blocks the loop, a worker can neither receive work nor return results.
    An ordinary deadline would count that time against the item's time limit.
    """

    def __init__(self) -> None:
        self._started = anyio.Event()
        self._scope: anyio.CancelScope | None = None
        self._left_s = 0.0

    @contextmanager
    def move_on_after(self, seconds: float) -> Iterator[anyio.CancelScope]:
        self._left_s = seconds
        self._started.set()
        try:
            with anyio.CancelScope() as self._scope:
                yield self._scope
        finally:
            self._scope = None

    async def run(self) -> None:
        while True:
            await self._started.wait()
            while scope := self._scope:
                await anyio.sleep(TICK_S)
                if scope is self._scope:
                    self._left_s -= TICK_S
                    if self._left_s <= 0:
                        scope.cancel()
            self._started = anyio.Event()
