"""Wakes the one task that waits for it.

A request wakes ten tasks on its way. On asyncio, anyio's primitives would cost it more than all
its decisions do, so there a bell is a bare future.
"""

import asyncio
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Protocol

import anyio
import anyio.lowlevel


class Bell(Protocol):
    def wait(self) -> Awaitable[None]:
        """Until the next ring. One that came before is not remembered."""

    def ring(self) -> None: ...


class _FutureBell:
    __slots__ = ("_loop", "_waiter")

    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        self._loop = loop
        self._waiter: asyncio.Future[None] | None = None

    def wait(self) -> Awaitable[None]:
        self._waiter = self._loop.create_future()
        return self._waiter

    def ring(self) -> None:
        waiter, self._waiter = self._waiter, None
        if waiter is not None and not waiter.done():
            waiter.set_result(None)


class _EventBell:
    __slots__ = ("_event", "_new_event")

    def __init__(self, new_event: Callable[[], anyio.Event]) -> None:
        self._new_event = new_event
        self._event: anyio.Event | None = None

    def wait(self) -> Awaitable[None]:
        self._event = self._new_event()
        return self._event.wait()

    def ring(self) -> None:
        event, self._event = self._event, None
        if event is not None:
            event.set()


def bell_maker() -> Callable[[], Bell]:
    """For the running event loop."""
    token = anyio.lowlevel.current_token()
    if isinstance(token.native_token, asyncio.AbstractEventLoop):
        return partial(_FutureBell, token.native_token)
    return partial(_EventBell, token.backend_class.create_event)
