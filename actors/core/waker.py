"""Wakes the one task that waits for it.

A request wakes ten tasks on its way. anyio's primitives would cost it more than all its decisions
do, so a bell is each loop's barest one.
"""

import asyncio
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any, Protocol

import anyio.lowlevel


class Waker(Protocol):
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


class _TrioBell:
    __slots__ = ("_trio", "_waiter")

    def __init__(self, lowlevel: Any) -> None:
        self._trio = lowlevel
        self._waiter: object = None

    def wait(self) -> Awaitable[None]:
        self._waiter = self._trio.current_task()
        waiting: Awaitable[None] = self._trio.wait_task_rescheduled(self._abort)
        return waiting

    def ring(self) -> None:
        waiter, self._waiter = self._waiter, None
        if waiter is not None:
            self._trio.reschedule(waiter)

    def _abort(self, _: object) -> object:
        self._waiter = None
        return self._trio.Abort.SUCCEEDED


def bell_maker() -> Callable[[], Waker]:
    """For the running event loop."""
    loop = anyio.lowlevel.current_token().native_token
    if isinstance(loop, asyncio.AbstractEventLoop):
        return partial(_FutureBell, loop)
    import trio.lowlevel

    return partial(_TrioBell, trio.lowlevel)
