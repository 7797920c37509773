"""The message bus, which routes each message by its type."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import Any, get_args

from slackwater.actors.messages import Message


class MessageBus:
    """Delivers each message synchronously to all its listeners, so they all see the same order."""

    def __init__(self) -> None:
        self._listeners: dict[type[Message], list[Callable[[Any], None]]] = defaultdict(list)

    def listen(self, inbox: Any, deliver: Callable[[Any], None]) -> None:
        """Subscribes `deliver` to `inbox`, which is a message type or a union of such types."""
        for message_type in get_args(inbox) or (inbox,):
            self._listeners[message_type].append(deliver)

    def tap(self, observe: Callable[[Message], None]) -> None:
        """Shows every message to `observe` before any listener gets it."""
        for message_type in Message.__subclasses__():
            self._listeners[message_type].insert(0, observe)

    def send(self, message: Message) -> None:
        for deliver in self._listeners[type(message)]:
            deliver(message)

    def send_all(self, messages: Iterable[Message]) -> None:
        for message in messages:
            for deliver in self._listeners[type(message)]:
                deliver(message)
