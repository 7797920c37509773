"""The part of the queue actor that holds live requests until they are dispatched or refused."""

import math
from collections.abc import Iterator, Set
from typing import assert_never

from slackwater.actors.messages import Answer, Message
from slackwater.actors.messages.admission import AdmitRequest, Ended, RequestOffer, WithdrawRequest
from slackwater.actors.messages.streams import CallerLeft, Request, RequestChosen, Shed
from slackwater.actors.queue.stream_queue import StreamQueue
from slackwater.actors.terms.config import Config
from slackwater.actors.terms.fresh import ROUNDING_S
from slackwater.actors.terms.requests import Reason, RefusedError

Inbox = Request | AdmitRequest | Shed | CallerLeft


class RequestQueue:
    def __init__(self, config: Config, models_with_counter: Set[str]) -> None:
        """`models_with_counter` are the models whose backends count their finished calls."""
        self._waiting = {name: StreamQueue(stream) for name, stream in config.streams.items()}
        self._payload_limit = config.payload_bytes
        self._models_with_counter = models_with_counter
        self._offers: dict[str, RequestOffer] = {}
        self._active: dict[str, StreamQueue] = {}
        """The streams that have a waiting request, or had one at the last `settle`."""
        self._admitted: list[AdmitRequest] = []
        self.wake_at = math.inf

    def handle(self, message: Inbox, now: float) -> list[Message]:
        match message:
            case Request() if message.size > self._payload_limit:
                return [_refusal(message, "too_large")]
            case Request():
                waiting = self._active[message.stream] = self._waiting[message.stream]
                # Stale requests must not take up the new one's room.
                answers = list(_expire(waiting, now))
                if refused := waiting.add(message, now):
                    answers.append(_refusal(*refused))
                return answers
            case AdmitRequest():
                # Deferred to `settle`: a newer request further on in the mailbox may replace the
                # one that is next now, whose payload the client has then already freed.
                self._admitted.append(message)
                return []
            case Shed():
                self._offers.pop(message.stream, None)
                return self._refuse(message, "stale")
            case CallerLeft():
                return self._refuse(message, "cancelled")
            case _:
                assert_never(message)

    def settle(self, now: float) -> Iterator[Message]:
        self.wake_at = math.inf
        while self._admitted:
            yield from self._choose(self._admitted.pop(0), now)
        for name, waiting in list(self._active.items()):
            yield from _expire(waiting, now)
            if offer := waiting.offer():
                self.wake_at = min(self.wake_at, waiting.head_fresh_until() + ROUNDING_S)
                if offer != self._offers.get(name):
                    self._offers[name] = offer
                    yield offer
            else:
                del self._active[name]
                if self._offers.pop(name, None):
                    yield WithdrawRequest(name)

    def statistics(self) -> dict[str, int]:
        return {name: len(waiting) for name, waiting in self._waiting.items()}

    def _refuse(self, message: Shed | CallerLeft, reason: Reason) -> list[Message]:
        request = self._waiting[message.stream].remove(message.ticket)
        return [_refusal(request, reason)] if request else []

    def _choose(self, admit: AdmitRequest, now: float) -> list[Message]:
        """Gives the grant to the stream's next request, which may be newer than the offered one.

        The grant's bytes and tokens were reserved for the offered request. So it is ended unused if
        the next request has a larger payload, or belongs to another `generate` call's account.
        """
        offer = admit.offer
        waiting = self._waiting[offer.stream]
        self._offers.pop(offer.stream, None)
        messages = list(_expire(waiting, now))
        head = waiting.head()
        if head is None or head.size > offer.size or head.account != offer.account:
            return [*messages, Ended(admit.grant, returned_bytes=0)]
        waiting.remove(head.ticket)
        has_counter = admit.model in self._models_with_counter
        return [*messages, RequestChosen(admit.grant, head, admit.model, admit.tokens, has_counter)]


def _expire(waiting: StreamQueue, now: float) -> Iterator[Message]:
    while now > waiting.head_fresh_until() and (head := waiting.head()):
        waiting.remove(head.ticket)
        yield _refusal(head, "stale")


def _refusal(request: Request, reason: Reason) -> Message:
    return Answer(request.ticket, RefusedError(request.stream, reason))
