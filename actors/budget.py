"""The budget actor, which defines *available*.

What is reserved stays reserved until its execution has really ended, whatever its caller does.
"""

from typing import assert_never

import msgspec

from slackwater.actors.core.bus import Actor
from slackwater.actors.messages import Answer, Message
from slackwater.actors.messages.admission import BudgetFreed, Denied, Ended, Granted, Reserve
from slackwater.actors.messages.streams import AskTokensLeft, CloseTokenAccount, OpenTokenAccount

Inbox = Reserve | Ended | OpenTokenAccount | AskTokensLeft | CloseTokenAccount


class BudgetStatistics(msgspec.Struct, frozen=True):
    reservations: int
    working_bytes: int
    payload_bytes: int
    token_accounts: int


def tokens_charged(ordered: int, returned_bytes: int | None) -> int:
    """No token is shorter than a byte, so this is never less than the model produced."""
    return ordered if returned_bytes is None else min(ordered, returned_bytes)


class Budget(Actor[Inbox]):
    inbox = Inbox

    def __init__(self, working_bytes: int, payload_bytes: int) -> None:
        self._working_limit, self._payload_limit = working_bytes, payload_bytes
        self._working_bytes = self._payload_bytes = 0
        self._tokens_left: dict[int, int] = {}
        self._held: dict[int, Reserve] = {}
        self._someone_waits = False

    def handle(self, message: Inbox, now: float) -> list[Message]:
        match message:
            case Reserve():
                return [self._reserve(message)]
            case Ended():
                return self._release(message)
            case OpenTokenAccount():
                self._tokens_left[message.account] = message.tokens
            case AskTokensLeft():
                return [Answer(message.ticket, self._tokens_left.get(message.account, 0))]
            case CloseTokenAccount():
                del self._tokens_left[message.account]
            case _:
                assert_never(message)
        return []

    def statistics(self, now: float) -> BudgetStatistics:
        return BudgetStatistics(
            len(self._held), self._working_bytes, self._payload_bytes, len(self._tokens_left)
        )

    def _reserve(self, wanted: Reserve) -> Message:
        working = self._working_bytes + wanted.working_bytes
        payload = self._payload_bytes + wanted.payload_bytes
        if working > self._working_limit or payload > self._payload_limit:
            self._someone_waits = True
            return Denied(wanted.grant)
        self._working_bytes, self._payload_bytes = working, payload
        if wanted.account in self._tokens_left:
            self._tokens_left[wanted.account] -= wanted.tokens
        self._held[wanted.grant] = wanted
        return Granted(wanted.grant)

    def _release(self, ended: Ended) -> list[Message]:
        held = self._held.pop(ended.grant)
        self._working_bytes -= held.working_bytes
        self._payload_bytes -= held.payload_bytes
        if held.account in self._tokens_left:
            unused = held.tokens - tokens_charged(held.tokens, ended.returned_bytes)
            self._tokens_left[held.account] += unused
        someone_waits, self._someone_waits = self._someone_waits, False
        return [BudgetFreed()] if someone_waits else []
