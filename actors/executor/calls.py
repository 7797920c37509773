"""Runs calls on backends.

Each call answers its caller exactly once. Its grant is ended here only if the call is known to be
over. After a timeout or a broken connection, the grant is left to reconciliation.
"""

import asyncio
import math
from collections.abc import Iterator, Mapping, Set
from dataclasses import dataclass
from functools import partial
from typing import Any

import anyio
from anyio.abc import TaskGroup

from slackwater.actors.core.bus import MessageBus
from slackwater.actors.core.isolation import IsolatedCalls, Outcome, Returned, raised
from slackwater.actors.messages import Answer, Message
from slackwater.actors.messages.admission import ONE_CALL, Ended
from slackwater.actors.messages.streams import CallReplied, DispatchCall, EndUnknown, LateReply
from slackwater.actors.ports.backend import Backend, Call, EndUnknownError, UncountedError
from slackwater.actors.terms.requests import Piece, Reason, RefusedError
from slackwater.actors.terms.settings import shown


@dataclass(slots=True)
class _OpenCall:
    dispatch: DispatchCall
    times_out_at: float
    scope: anyio.CancelScope
    given_up: bool = False
    """Whether the caller has been refused already, and reconciliation has taken over the grant."""


class BackendCalls:
    def __init__(
        self, backends: Mapping[str, Backend], models_with_counter: Set[str], timeout_s: float
    ) -> None:
        """`models_with_counter` are the models whose backends count their finished calls."""
        self._backends = backends
        self._models_with_counter = models_with_counter
        self._timeout_s = timeout_s
        self.open: dict[int, _OpenCall] = {}
        """The calls that have not returned, by grant. They are in the order of their timeouts."""

    def start(self, tasks: TaskGroup, bus: MessageBus) -> None:
        self._isolated, self._bus = IsolatedCalls(tasks), bus

    def dispatch(self, dispatch: DispatchCall, now: float) -> None:
        scope = self._isolated.start(
            partial(self._infer, dispatch), partial(self._on_outcome, dispatch.grant)
        )
        self.open[dispatch.grant] = _OpenCall(dispatch, now + self._timeout_s, scope)

    def abandon(self, grant: int) -> None:
        if call := self.open.pop(grant, None):
            call.scope.cancel()

    def time_out(self, now: float) -> Iterator[Message]:
        for call in self.open.values():
            if not call.given_up and now >= call.times_out_at:
                yield from _give_up(call, "backend_timeout")

    def wake_at(self) -> float:
        for call in self.open.values():
            if not call.given_up:
                return call.times_out_at
        return math.inf

    async def _infer(self, dispatch: DispatchCall) -> Any:
        call = Call(dispatch.model, dispatch.payload, dispatch.tokens or None)
        value = await self._backends[dispatch.model].infer(call)
        return _as_piece(value) if dispatch.tokens else value

    def _on_outcome(self, grant: int, outcome: Outcome[Any]) -> None:
        if call := self.open.pop(grant, None):
            self._bus.send_all(self._report(call, outcome))

    def _report(self, call: _OpenCall, outcome: Outcome[Any]) -> list[Message]:
        """Returns the messages that follow from what a call has returned or raised."""
        grant, request, model = call.dispatch.grant, call.dispatch.request, call.dispatch.model
        has_counter = model in self._models_with_counter
        counted = True  # whether the backend's counter, if it has one, includes this call
        if isinstance(outcome, BaseException):
            # A backend with a counter is taken to be a remote server. If its client code is
            # cancelled, only our wait ends, and the server may still be running the call.
            broke_off = has_counter and raised(outcome, asyncio.CancelledError)
            if broke_off or raised(outcome, EndUnknownError):
                return [] if call.given_up else _give_up(call, "end_unknown", outcome)
            counted = not raised(outcome, UncountedError)
        if call.given_up:
            return [LateReply(grant, model, counted)]

        answer: object
        if not isinstance(outcome, Returned):
            ended, answer = Ended(grant), RefusedError(request.stream, "backend_failed", outcome)
        elif call.dispatch.tokens:  # a generative call, which returns one piece of a text
            piece = outcome.value
            # The last piece of a text may be short, so the governor learns no latency from it.
            stats = None if piece.finished else ONE_CALL
            returned_bytes = len(piece.text.encode(errors="replace"))
            ended, answer = Ended(grant, stats, returned_bytes), (model, piece)
        else:
            ended, answer = Ended(grant, ONE_CALL), (model, outcome.value)
        replied = [CallReplied(grant, model, counted)] if has_counter else []
        # The answer goes first, so that the caller wakes before the actors do their bookkeeping.
        return [Answer(request.ticket, answer), *replied, ended]


def _give_up(call: _OpenCall, reason: Reason, cause: BaseException | None = None) -> list[Message]:
    call.given_up = True
    request = call.dispatch.request
    return [
        EndUnknown(call.dispatch.grant, call.dispatch.model),
        Answer(request.ticket, RefusedError(request.stream, reason, cause)),
    ]


def _as_piece(value: object) -> Piece:
    """Checks a generative backend's output, and returns it as a `Piece` of generated text."""
    piece = Piece(value) if isinstance(value, str) else value
    if not (isinstance(piece, Piece) and isinstance(piece.text, str)):
        raise TypeError(f"a generative backend returns text or a Piece, not {shown(value)}")
    if piece.finished not in (True, False):
        raise TypeError(f"Piece.finished is {shown(piece.finished)}: give True or False")
    # Converted to a plain `str`, so that no code of a subclass runs later in an actor.
    text = str.__str__(piece.text)
    # An empty piece counts as finished, or `generate` would ask for more without end.
    return Piece(text, bool(piece.finished) or not text)
