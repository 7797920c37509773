"""A caller's handle on one durable task."""

from __future__ import annotations

from collections.abc import AsyncIterator
from functools import partial
from typing import TYPE_CHECKING, Any, TypeVar, overload

import msgspec

from slackwater.actors.client.client import Client
from slackwater.actors.messages.tasks import Control, Inspect, ReadResults, TasksSettled
from slackwater.actors.terms.tasks import STOPPED, Action, TaskError, TaskInfo
from slackwater.errors import UsageError
from slackwater.kinds.encoding import decode
from slackwater.kinds.worker.stored_items import ResultsPage

if TYPE_CHECKING:
    from typing_extensions import TypeForm

T = TypeVar("T")


class Task:
    """The task goes on whether or not anyone holds or awaits this."""

    def __init__(self, client: Client, id: int) -> None:
        self.client = client
        self.id = id
        client.handles.add(self)

    def __repr__(self) -> str:
        return f"<slackwater.Task {self.id}>"

    async def info(self) -> TaskInfo:
        info: TaskInfo = await self.client.ask(lambda ticket: Inspect(ticket, self.id))
        return info

    async def wait(self) -> None:
        """Returns once the task is done. Raises `TaskError` if it stops before that.

        While the disk is full it raises `MachineError`, and the task goes on once there is room.
        """
        await self._done()

    async def progress(self) -> AsyncIterator[TaskInfo]:
        """The task now and after each commit, until it is done or stopped. A slow reader skips."""
        last = None
        while last is None or not (last.state == "done" or last.state in STOPPED):
            with self.client.watching(self.id, commits=True) as committed:
                if (info := await self.info()) == last:
                    await committed.outcome()
                    continue
            yield (last := info)

    @overload
    async def result(self, type: TypeForm[T]) -> dict[str, T]: ...

    @overload
    async def result(self) -> dict[str, Any]: ...

    async def result(self, type: Any = Any) -> dict[str, Any]:
        """Waits, then gives each item's result by its key, in the order of the plan."""
        if with_the_news := await self._done():
            return self._decoded(with_the_news, type)
        results: dict[str, Any] = {}
        start: int | None = 0
        while start is not None:
            page: ResultsPage = await self.client.ask(
                partial(ReadResults, task=self.id, start=start)
            )
            results |= self._decoded(page.values, type)
            start = page.next_start
        return results

    async def pause(self) -> TaskInfo:
        """Starts no more sequences. Those that run still finish, and are committed."""
        return await self._control("pause")

    async def resume(self) -> TaskInfo:
        return await self._control("resume")

    async def cancel(self) -> TaskInfo:
        """Ends its sequences at once. What is committed stays, for a later `retry`."""
        return await self._control("cancel")

    async def retry(self) -> TaskInfo:
        """Lets a failed or cancelled task go on from what it has committed."""
        return await self._control("retry")

    async def _done(self) -> dict[str, bytes] | None:
        """Its results, if they came with the news."""
        while True:
            with self.client.watching(self.id) as watcher:
                info = await self.client.ask(lambda t: Inspect(t, self.id, even_if_done=False))
                if info is None:
                    return None
                if info.state in STOPPED:
                    raise TaskError(info)
                settled: TasksSettled = await watcher.outcome()
                if settled.standing == "done":
                    return settled.results

    def _decoded(self, stored: dict[str, bytes], type: Any) -> dict[str, Any]:
        results = {}
        for key, value in stored.items():
            try:
                results[key] = decode(value, type)
            except msgspec.ValidationError as error:
                raise UsageError(f"task {self.id}, item {key!r} is no {type}: {error}") from error
        return results

    async def _control(self, action: Action) -> TaskInfo:
        info: TaskInfo = await self.client.ask(lambda ticket: Control(ticket, self.id, action))
        return info
