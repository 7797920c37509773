"""Mailboxes, and the loop that turns plain decisions into an actor."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import Any, Generic, Self, TypeVar, get_args

import anyio
from anyio.abc import TaskGroup

from slackwater.actors.messages import Answer, AskStatistics, Message, Tick

M = TypeVar("M")
Clock = Callable[[], float]


class Post:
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
            self.send(message)


class Mailbox(Generic[M]):
    """Its bound follows from what the doors admit, so `put` never waits: an overflow is a bug."""

    def __init__(self, bound: int) -> None:
        self._sender, self._receiver = anyio.create_memory_object_stream[M](bound)
        self.put = self._sender.send_nowait

    async def take_all(self) -> list[M]:
        """Waits for a message. Taking the rest with it saves a trip through the loop for each."""
        return [await self._receiver.receive(), *self.take_waiting()]

    def take_waiting(self) -> list[M]:
        messages = []
        try:
            while True:
                messages.append(self._receiver.receive_nowait())
        except anyio.WouldBlock:
            return messages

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

    def start(self, tasks: TaskGroup, post: Post) -> None:
        """Actors at the edge keep these, to do their I/O in tasks that report back."""


class _Alarm:
    """Setting a timer is slow, so this one only ever moves earlier. A needless tick is harmless."""

    def __init__(self, ring: Callable[[], None]) -> None:
        self._ring = ring
        self._scope = anyio.CancelScope()
        self._at = math.inf

    def set(self, at: float, now: float) -> None:
        if at < self._at:
            self._at = at
            self._scope.deadline = anyio.current_time() + (at - now)

    async def run(self) -> None:
        while True:
            with self._scope:
                await anyio.sleep_forever()
            self._scope, self._at = anyio.CancelScope(), math.inf
            self._ring()


def start(
    actor: Actor[Any], mailbox: Mailbox[Message], tasks: TaskGroup, post: Post, clock: Clock
) -> None:
    alarm = _Alarm(lambda: mailbox.put(Tick()))

    async def serve() -> None:
        now = clock()
        while True:
            post.send_all(actor.settle(now))
            alarm.set(actor.wake_at(), now)
            messages = await mailbox.take_all()
            now = clock()
            for message in messages:
                if type(message) is AskStatistics:
                    post.send(Answer(message.ticket, actor.statistics(now)))
                elif type(message) is not Tick:
                    post.send_all(actor.handle(message, now))

    post.listen(actor.inbox, mailbox.put)
    actor.start(tasks, post)
    tasks.start_soon(alarm.run)
    tasks.start_soon(serve, name=f"slackwater {type(actor).__name__}")
