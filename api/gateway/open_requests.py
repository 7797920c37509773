"""Limits a listener's open requests, without letting stalled clients lock others out."""

import asyncio
from collections import defaultdict
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from typing import NamedTuple, TypeVar

from slackwater.gateway.refusals import RpcRefusedError

T = TypeVar("T")


class _Upload(NamedTuple):
    """A request that is still being read. `peer` returns the client's address."""

    peer: Callable[[], str]
    started_at: float


class OpenRequests:
    """Keeps up to `limit` requests open. A new one can evict a request that is still uploading.

    Uploads are evicted regardless of their stream's class, because the stream is unknown until the
    request has been read. A request that has been read in full is never evicted.
    """

    def __init__(self, limit: int, clock: Callable[[], float]) -> None:
        self._limit = limit
        self._clock = clock
        # Keyed by each upload's timeout. Eviction removes the entry, and expires the timeout.
        self._uploads: dict[asyncio.Timeout, _Upload] = {}
        self.received = 0
        """How many requests have been read in full and not yet answered."""

    def __len__(self) -> int:
        return len(self._uploads) + self.received

    @asynccontextmanager
    async def admit(
        self, read: Callable[[], Awaitable[T]], peer: Callable[[], str], timeout_s: float
    ) -> AsyncIterator[T]:
        """Reads a request and counts it as open within the block, or raises `RpcRefusedError`."""
        if self.received >= self._limit:
            raise RpcRefusedError(
                "too_many_requests", "max_open_requests is reached: try again later"
            )
        if len(self) >= self._limit:
            self._evict_an_upload()
        request = await self._receive(read, _Upload(peer, self._clock()), timeout_s)
        self.received += 1
        try:
            yield request
        finally:
            self.received -= 1

    async def _receive(
        self, read: Callable[[], Awaitable[T]], upload: _Upload, timeout_s: float
    ) -> T:
        timeout = asyncio.timeout(timeout_s)
        self._uploads[timeout] = upload
        try:
            async with timeout:
                request = await read()
            # The upload may have been evicted just as its last bytes arrived.
            if timeout in self._uploads:
                return request
        except TimeoutError:
            if timeout in self._uploads:
                raise RpcRefusedError(
                    "slow_request", f"it took over {timeout_s:g} s to send"
                ) from None
        finally:
            self._uploads.pop(timeout, None)
        problem = "max_open_requests is reached, so this upload was evicted: try again later"
        raise RpcRefusedError("too_many_requests", problem)

    def _evict_an_upload(self) -> None:
        """Evicts the oldest upload of the connection with the largest total upload time.

        The total is the sum of the ages of a connection's unfinished uploads. It singles out both a
        client with one stalled upload and a client that floods the listener with new ones.
        """
        now = self._clock()
        peers = {timeout: upload.peer() for timeout, upload in self._uploads.items()}
        upload_s_by_peer = defaultdict[str, float](float)
        for timeout, upload in self._uploads.items():
            upload_s_by_peer[peers[timeout]] += now - upload.started_at
        evicted = max(self._uploads, key=lambda timeout: upload_s_by_peer[peers[timeout]])
        del self._uploads[evicted]
        if not evicted.expired():
            evicted.reschedule(asyncio.get_running_loop().time())
