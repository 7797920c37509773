"""Somewhere to run kinds, away from the event loop."""

from collections.abc import Sequence
from contextlib import AbstractAsyncContextManager
from typing import Protocol

from slackwater.kinds.worker.orders import DropJob, Order, Outcome


class WorkerLostError(Exception):
    """How the worker died, or why its answer is unusable. Its order may have run in part."""


class Worker(Protocol):
    @property
    def pid(self) -> int | None:
        """None if it is on another machine."""

    @property
    def alive(self) -> bool: ...

    async def ready(self) -> None:
        """Returns once it has started, and has imported the kinds."""

    async def execute(self, orders: Sequence[Order]) -> list[Outcome]:
        """The outcomes of as many as there was time for."""

    async def drop(self, job: DropJob) -> None: ...


class Workers(Protocol):
    def start(self) -> AbstractAsyncContextManager[Worker]:
        """Leaving the context ends the worker, whatever it is doing."""
