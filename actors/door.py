"""Where a caller's `await` becomes a message, and where callers are made to wait their turn."""

import itertools
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import anyio

from slackwater.actors.messages import Answer, Message
from slackwater.actors.messages.tasks import TasksSettled
from slackwater.actors.post import Post
from slackwater.actors.terms.limits import MAX_OPEN_CALLS
from slackwater.storage.errors import UsageError


class _Call:
    __slots__ = ("answered", "room", "value")

    def __init__(self, room: anyio.Semaphore) -> None:
        self.room = room
        self.answered = anyio.Event()
        self.value: object = None


class Door:
    def __init__(self, post: Post) -> None:
        self._post = post
        self._tickets = itertools.count(1)
        self._calls: dict[int, _Call] = {}
        self._room = anyio.Semaphore(MAX_OPEN_CALLS, fast_acquire=True)
        self._watchers: dict[int, set[anyio.Event]] = defaultdict(set)
        self._closed = False
        post.listen(Answer, self._on_answer)
        post.listen(TasksSettled, self._on_settled)

    def tell(self, message: Message) -> None:
        if not self._closed:
            self._post.send(message)

    async def ask(
        self,
        message: Callable[[int], Message],
        *,
        room: anyio.Semaphore | None = None,
        send: Callable[[Message], None] | None = None,
    ) -> Any:
        """Waits for room, sends `message(ticket)`, and returns or raises its answer.

        A caller that is cancelled keeps its room until then, since its message is still inside.
        """
        room = room or self._room
        await room.acquire()
        if self._closed:
            room.release()
            raise _closed()
        ticket = next(self._tickets)
        call = self._calls[ticket] = _Call(room)
        (send or self._post.send)(message(ticket))
        await call.answered.wait()
        if isinstance(call.value, Exception):
            try:
                raise call.value
            finally:
                # Or the exception and this frame would keep each other, and a payload, alive.
                call.value = None
        return call.value

    @contextmanager
    def watching(self, task: int) -> Iterator[anyio.Event]:
        """An event that is set when the task is next done or stopped, or the door closes."""
        settled = anyio.Event()
        watchers = self._watchers[task]
        watchers.add(settled)
        try:
            yield settled
        finally:
            watchers.remove(settled)
            if not watchers:
                del self._watchers[task]

    def close(self) -> None:
        self._closed = True
        for ticket in list(self._calls):
            self._on_answer(Answer(ticket, _closed()))
        self._on_settled(TasksSettled(list(self._watchers), cancelled=False))

    def _on_answer(self, answer: Answer) -> None:
        call = self._calls.pop(answer.ticket)
        call.value = answer.value
        call.answered.set()
        call.room.release()

    def _on_settled(self, settled: TasksSettled) -> None:
        for task in settled.tasks:
            for watcher in self._watchers.get(task, ()):
                watcher.set()


def _closed() -> UsageError:
    return UsageError("the runtime is closed: use it inside its `async with`; its tasks are kept")
