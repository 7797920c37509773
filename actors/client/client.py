"""Where a caller's `await` becomes a message, and where callers are made to wait their turn."""

import itertools
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any
from weakref import WeakSet

import anyio

from slackwater.actors.core.bus import MessageBus
from slackwater.actors.core.waker import Waker, bell_maker
from slackwater.actors.messages import Answer, Message
from slackwater.actors.messages.tasks import Committed, DiskFailed, TasksSettled
from slackwater.actors.terms.limits import MAX_OPEN_CALLS
from slackwater.errors import MachineError, UsageError


class Call:
    """Something that a caller waits for."""

    __slots__ = ("answered", "bell", "room", "value")

    def __init__(self, bell: Waker, room: anyio.Semaphore | None = None) -> None:
        self.bell = bell
        self.room = room
        self.answered = False
        self.value: object = None

    def answer(self, value: object) -> None:
        self.value, self.answered = value, True
        self.bell.ring()

    async def outcome(self) -> Any:
        if not self.answered:
            await self.bell.wait()
        if isinstance(self.value, Exception):
            try:
                raise self.value
            finally:
                # Or the exception and this frame would keep each other, and a payload, alive.
                self.value = None
        return self.value


class Client:
    def __init__(self, bus: MessageBus) -> None:
        self._bus = bus
        self._new_bell = bell_maker()
        self._tickets = itertools.count(1)
        self._calls: dict[int, Call] = {}
        self._room = anyio.Semaphore(MAX_OPEN_CALLS, fast_acquire=True)
        self._watchers: dict[tuple[int, bool], set[Call]] = defaultdict(set)
        self._closed = False
        self.handles: WeakSet[Any] = WeakSet()
        """Whoever holds one may still ask for its result."""
        bus.listen(Answer, self._on_answer)
        bus.listen(TasksSettled, self._on_settled)
        bus.listen(Committed, self._on_committed)
        bus.listen(DiskFailed, self._on_disk_failed)

    def tell(self, message: Message) -> None:
        if not self._closed:
            self._bus.send(message)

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
        call = self._calls[ticket] = Call(self._new_bell(), room)
        (send or self._bus.send)(message(ticket))
        return await call.outcome()

    @contextmanager
    def watching(self, task: int, *, commits: bool = False) -> Iterator[Call]:
        """Its outcome is the message that the task is done or stopped, or also has committed."""
        settled, key = Call(self._new_bell()), (task, commits)
        watchers = self._watchers[key]
        watchers.add(settled)
        try:
            yield settled
        finally:
            watchers.remove(settled)
            if not watchers:
                del self._watchers[key]

    def close(self) -> None:
        self._closed = True
        for ticket in list(self._calls):
            self._on_answer(Answer(ticket, _closed()))
        self._fail_watchers(_closed)

    def _on_answer(self, answer: Answer) -> None:
        call = self._calls.pop(answer.ticket)
        call.answer(answer.value)
        if call.room:
            call.room.release()

    def _on_settled(self, settled: TasksSettled) -> None:
        for task in settled.tasks:
            for commits in (False, True):
                for watcher in self._watchers.get((task, commits), ()):
                    watcher.answer(settled)

    def _on_committed(self, committed: Committed) -> None:
        for watcher in self._watchers.get((committed.commit.task, True), ()):
            watcher.answer(committed)

    def _on_disk_failed(self, failed: DiskFailed) -> None:
        tasks = None if failed.tasks is None else set(failed.tasks)
        self._fail_watchers(lambda: MachineError(failed.problem), tasks)

    def _fail_watchers(self, error: Callable[[], Exception], tasks: set[int] | None = None) -> None:
        for (task, _), watchers in self._watchers.items():
            for watcher in watchers if tasks is None or task in tasks else ():
                if not watcher.answered:
                    watcher.answer(error())


def _closed() -> UsageError:
    return UsageError("the runtime is closed: use it inside its `async with`; its tasks are kept")
