"""The budget actor: what is reserved stays reserved until its execution has really ended."""

from typing import assert_never

import msgspec

from slackwater.actors.messages import Message
from slackwater.actors.messages.admission import Denied, Ended, Freed, Granted, Reserve
from slackwater.actors.post import Actor

Inbox = Reserve | Ended


class BudgetStatistics(msgspec.Struct, frozen=True):
    reservations: int
    working_bytes: int


class Budget(Actor[Inbox]):
    inbox = Inbox

    def __init__(self, working_bytes: int) -> None:
        self._working_limit = working_bytes
        self._working_bytes = 0
        self._held: dict[int, Reserve] = {}
        self._someone_waits = False

    def handle(self, message: Inbox, now: float) -> list[Message]:
        match message:
            case Reserve():
                return [self._reserve(message)]
            case Ended():
                self._working_bytes -= self._held.pop(message.grant).working_bytes
                someone_waits, self._someone_waits = self._someone_waits, False
                return [Freed()] if someone_waits else []
            case _:
                assert_never(message)

    def statistics(self, now: float) -> BudgetStatistics:
        return BudgetStatistics(len(self._held), self._working_bytes)

    def _reserve(self, wanted: Reserve) -> Message:
        if self._working_bytes + wanted.working_bytes > self._working_limit:
            self._someone_waits = True
            return Denied(wanted.grant)
        self._working_bytes += wanted.working_bytes
        self._held[wanted.grant] = wanted
        return Granted(wanted.grant)
