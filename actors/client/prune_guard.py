"""Keeps a prune from deleting a task at the moment that a caller is given a handle on it.

Each batch of a prune spares the tasks that had handles when the batch was sent. A lookup that
overlaps the batch can find a task just before the batch deletes it, so such a lookup is repeated.
"""

from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from typing import TypeVar

import anyio

T = TypeVar("T")


class PruneGuard:
    def __init__(self) -> None:
        self._batch_lock = anyio.Lock()
        self._batches_ended = 0

    @asynccontextmanager
    async def batch(self) -> AsyncIterator[None]:
        """Encloses one batch, from listing the handles until the store has answered."""
        async with self._batch_lock:
            try:
                yield
            finally:
                self._batches_ended += 1

    async def look_up(self, find: Callable[[], Awaitable[T]]) -> T:
        """Calls `find`, which makes a handle, and calls it again if a batch has overlapped it."""
        ended_before = self._batches_ended
        found = await find()
        if not self._batch_lock.locked() and self._batches_ended == ended_before:
            return found
        async with self._batch_lock:
            return await find()
