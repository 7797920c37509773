"""Reconciliation's mailbox."""

import logging
import math
from collections.abc import Iterable, Iterator, Set
from typing import assert_never

import msgspec

from slackwater.actors.core.bus import Actor
from slackwater.actors.messages import Answer, Message
from slackwater.actors.messages import streams as say
from slackwater.actors.messages.admission import ONE_CALL, Ended
from slackwater.actors.reconciliation.ledger import Ledger
from slackwater.actors.reconciliation.watch import Watch

Inbox = (
    say.CountedCallStarted
    | say.CallReplied
    | say.CounterRead
    | say.EndUnknown
    | say.LateReply
    | say.DeclareIdle
)

REMINDER_PERIOD_S = 60.0  # for as long as a slot waits for the operator

_log = logging.getLogger("slackwater.streams")


class ModelStatistics(msgspec.Struct, frozen=True):
    quarantined: int
    awaiting_operator: int
    """Those of the quarantined slots for which no proof may ever come."""
    has_baseline: bool
    foreign_calls: int
    """Times that the counter was above its target."""
    resets: int


class Reconciliation(Actor[Inbox]):
    inbox = Inbox

    def __init__(self, models: Iterable[str], counted: Set[str], call_timeout_s: float) -> None:
        self._ledgers = {model: Ledger(model, call_timeout_s) for model in models}
        self._watches = {m: Watch(m, ledger) for m, ledger in self._ledgers.items() if m in counted}
        self._reminded_at = dict.fromkeys(self._ledgers, -math.inf)

    def handle(self, message: Inbox, now: float) -> Iterator[Message]:
        ledger = self._ledgers[message.model]
        ended = []
        match message:
            case say.CountedCallStarted():
                ledger.dispatched(message.grant, now)
            case say.CallReplied():
                ledger.replied(message.grant, counted=message.counted)
            case say.CounterRead():
                if message.count is None:
                    ledger.unreachable()
                else:
                    ended = ledger.read(message.count, now)
                self._watches[message.model].answered(now, reached=message.count is not None)
            case say.EndUnknown():
                _log.warning("%s: a call's end is unknown, so its slot is held", message.model)
                ended = ledger.quarantine(message.grant, now)
                if watch := self._watches.get(message.model):
                    watch.quarantined(now)
            case say.LateReply():
                ended = ledger.replied_late(message.grant, counted=message.counted)
            case say.DeclareIdle():
                ended = ledger.declare_idle()
                self._reminded_at[message.model] = -math.inf
                if watch := self._watches.get(message.model):
                    watch.declared_idle(now)
                yield Answer(message.ticket, len(ended))
            case _:
                assert_never(message)
        effort = ONE_CALL if isinstance(message, say.LateReply) else None
        for grant in ended:
            yield say.AbandonCall(grant)
            yield Ended(grant, effort)

    def settle(self, now: float) -> Iterator[Message]:
        for watch in self._watches.values():
            yield from watch.settle(now)
        for model, ledger in self._ledgers.items():
            if ledger.held and now >= self._reminds_at(model):
                self._reminded_at[model] = now
                _log.error(
                    "%s: %d slot(s) stay held, since nothing proves that their calls have ended: "
                    "make sure that the backend runs none of them, then call "
                    "runtime.declare_idle(%r), or send the gateway SIGUSR1",
                    model,
                    ledger.overdue(now),
                    model,
                )

    def wake_at(self) -> float:
        times = [watch.wake_at() for watch in self._watches.values()]
        times += [self._reminds_at(model) for model, ledger in self._ledgers.items() if ledger.held]
        return min(times, default=math.inf)

    def statistics(self, now: float) -> dict[str, ModelStatistics]:
        return {
            model: ModelStatistics(
                len(ledger.held),
                ledger.overdue(now),
                ledger.proof is not None,
                ledger.foreign_calls,
                ledger.resets,
            )
            for model, ledger in self._ledgers.items()
        }

    def _reminds_at(self, model: str) -> float:
        return max(self._ledgers[model].overdue_at(), self._reminded_at[model] + REMINDER_PERIOD_S)
