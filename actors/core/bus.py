"""Mailboxes, and the loop that turns plain decisions into an actor."""

import math
from collections import defaultdict
from collections.abc import Awaitable, Callable, Iterable
from typing import Any, Generic, Self, TypeVar, get_args

import anyio
import anyio.lowlevel
from anyio.abc import TaskGroup

from slackwater.actors.core.waker import bell_maker
from slackwater.actors.messages import Answer, AskStatistics, Message, Tick

M = TypeVar("M")
Clock = Callable[[], float]


class MessageBus:
    """Delivers each message at once to all who listen for its type, so all see one order."""

    def __init__(self) -> None:
        self._listeners: dict[type[Message], list[Callable[[Any], None]]] = defaultdict(list)

    def listen(self, inbox: Any, deliver: Callable[[Any], None]) -> None:
        """`inbox` is a message type, or a union of them."""
        for message_type in get_args(inbox) or (inbox,):
            self._listeners[message_type].append(deliver)

    def tap(self, observe: Callable[[Message], None]) -> None:
        """Shows every message to `observe` before it is delivered."""
        for message_type in Message.__subclasses__():
            self._listeners[message_type].insert(0, observe)

    def send(self, message: Message) -> None:
        for deliver in self._listeners[type(message)]:
            deliver(message)

    def send_all(self, messages: Iterable[Message]) -> None:
        for message in messages:
            for deliver in self._listeners[type(message)]:
                deliver(message)


class Mailbox(Generic[M]):
    """Its bound follows from what the doors admit, so `put` never waits: an overflow is a bug."""

    def __init__(self, bound: int) -> None:
        self._sender, self._receiver = anyio.create_memory_object_stream[M](bound)
        self._bell = bell_maker()()
        self._count = 0

    def put(self, message: M) -> None:
        self._sender.send_nowait(message)
        self._count += 1
        self._bell.ring()

    def filled(self) -> Awaitable[None]:
        """Always gives the other tasks a turn."""
        return anyio.lowlevel.checkpoint() if self._count else self._bell.wait()

    def take(self) -> list[M]:
        """All that is there, which saves a trip through the loop for each."""
        count, self._count = self._count, 0
        if count == 1:
            return [self._receiver.receive_nowait()]
        return [self._receiver.receive_nowait() for _ in range(count)]

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._sender.close()
        self._receiver.close()


class Actor(Generic[M]):
    """Decides in plain synchronous code: a message and the time in, messages out."""

    inbox: Any
    """The union of the messages that it takes."""

    def handle(self, message: M, now: float) -> Iterable[Message]:
        """Takes note of one message."""
        return ()

    def settle(self, now: float) -> Iterable[Message]:
        """Decides, once all that has arrived is noted."""
        return ()

    def wake_at(self) -> float:
        """When it must settle again even if no message comes."""
        return math.inf

    def statistics(self, now: float) -> object:
        return None

    def start(self, tasks: TaskGroup, bus: MessageBus) -> None:
        """Actors at the edge keep these, to do their I/O in tasks that report back."""


class _Alarm:
    """Setting a timer is slow, so this one only ever moves earlier. A needless tick is harmless."""

    def __init__(self, ring: Callable[[], None]) -> None:
        self._ring = ring
        self._scope = anyio.CancelScope()
        self.at = math.inf

    def set(self, at: float, now: float) -> None:
        self.at = at
        self._scope.deadline = anyio.current_time() + (at - now)

    async def run(self) -> None:
        while True:
            with self._scope:
                await anyio.sleep_forever()
            self._scope, self.at = anyio.CancelScope(), math.inf
            self._ring()


def start(
    actor: Actor[Any], mailbox: Mailbox[Message], tasks: TaskGroup, bus: MessageBus, clock: Clock
) -> None:
    alarm = _Alarm(lambda: mailbox.put(Tick()))

    async def serve() -> None:
        now = clock()
        while True:
            if decisions := actor.settle(now):
                bus.send_all(decisions)
            if (wake_at := actor.wake_at()) < alarm.at:
                alarm.set(wake_at, now)
            await mailbox.filled()
            now = clock()
            for message in mailbox.take():
                if type(message) is AskStatistics:
                    bus.send(Answer(message.ticket, actor.statistics(now)))
                elif type(message) is not Tick:
                    bus.send_all(actor.handle(message, now))

    bus.listen(actor.inbox, mailbox.put)
    actor.start(tasks, bus)
    tasks.start_soon(alarm.run)
    tasks.start_soon(serve, name=f"slackwater {type(actor).__name__}")
