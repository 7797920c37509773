"""Calls to backends. Each answers its caller once, and ends its grant only on a known end."""

import asyncio
import math
from collections.abc import Iterator, Mapping, Set
from dataclasses import dataclass
from typing import Any

import anyio
from anyio.abc import TaskGroup

from slackwater.actors.bell import bell_maker
from slackwater.actors.messages import Answer, Message
from slackwater.actors.messages.admission import ONE_CALL, Ended
from slackwater.actors.messages.streams import CallReplied, DispatchCall, EndUnknown, LateReply
from slackwater.actors.ports.backend import (
    Backend,
    Call,
    EndUnknownError,
    UncountedError,
    attempt,
    raised,
)
from slackwater.actors.post import Post
from slackwater.actors.terms.requests import Piece, Reason, RefusedError


class _Line:
    """A task that makes one call after another, since starting a task for each is slow."""

    def __init__(self) -> None:
        self.scope = anyio.CancelScope()
        self.bell = bell_maker()()
        self.grant = 0


@dataclass(slots=True)
class _OpenCall:
    dispatch: DispatchCall
    times_out_at: float
    line: _Line
    given_up: bool = False


class Calls:
    def __init__(
        self, backends: Mapping[str, Backend], counted_models: Set[str], timeout_s: float
    ) -> None:
        self._backends = backends
        self._counted_models = counted_models
        self._timeout_s = timeout_s
        self._idle: list[_Line] = []
        self.open: dict[int, _OpenCall] = {}

    def start(self, tasks: TaskGroup, post: Post) -> None:
        self._tasks, self._post = tasks, post

    def dispatch(self, dispatch: DispatchCall, now: float) -> None:
        if self._idle:
            line = self._idle.pop()
        else:
            self._tasks.start_soon(self._serve, line := _Line())
        line.grant = dispatch.grant
        self.open[dispatch.grant] = _OpenCall(dispatch, now + self._timeout_s, line)
        line.bell.ring()

    def abandon(self, grant: int) -> None:
        if call := self.open.pop(grant, None):
            call.line.scope.cancel()

    def time_out(self, now: float) -> Iterator[Message]:
        for call in self.open.values():
            if not call.given_up and now >= call.times_out_at:
                yield from _give_up(call, "backend_timeout")

    def wake_at(self) -> float:
        for call in self.open.values():
            if not call.given_up:
                return call.times_out_at
        return math.inf

    async def _serve(self, line: _Line) -> None:
        with line.scope:
            while await self._call(line.grant):
                self._idle.append(line)
                await line.bell.wait()

    async def _call(self, grant: int) -> bool:
        """False if it was abandoned meanwhile, in which case its line is cancelled."""
        if call := self.open.get(grant):
            outcome = await attempt(self._infer(call.dispatch))
            value, error = (outcome[0], None) if isinstance(outcome, tuple) else (None, outcome)
            if self.open.pop(grant, None):
                self._post.send_all(self._report(call, value, error))
                return True
        return False

    async def _infer(self, dispatch: DispatchCall) -> tuple[Any]:
        call = Call(dispatch.model, dispatch.request.payload, dispatch.tokens or None)
        value = await self._backends[dispatch.model].infer(call)
        return (_as_piece(value) if dispatch.tokens else value,)

    def _report(self, call: _OpenCall, value: Any, error: BaseException | None) -> list[Message]:
        grant, request, model = call.dispatch.grant, call.dispatch.request, call.dispatch.model
        # A stray cancellation broke the wait off, which says nothing of a server's own work.
        broke_off = model in self._counted_models and isinstance(error, asyncio.CancelledError)
        if error and (broke_off or raised(error, EndUnknownError)):
            return [] if call.given_up else _give_up(call, "end_unknown", error)
        counted = not (error and raised(error, UncountedError))
        if call.given_up:
            return [LateReply(grant, model, counted)]

        answer: object = model, value
        if error:
            ended, answer = Ended(grant), RefusedError(request.stream, "backend_failed", error)
        elif call.dispatch.tokens:
            # A piece that ends early says nothing of what a full one costs.
            effort = None if value.finished else ONE_CALL
            ended = Ended(grant, effort, len(value.text.encode(errors="replace")))
        else:
            ended = Ended(grant, ONE_CALL)
        replied = [CallReplied(grant, model, counted)] if model in self._counted_models else []
        # The caller wakes first, so that its result does not wait for the bookkeeping.
        return [Answer(request.ticket, answer), *replied, ended]


def _give_up(call: _OpenCall, reason: Reason, cause: BaseException | None = None) -> list[Message]:
    call.given_up = True
    request = call.dispatch.request
    return [
        EndUnknown(call.dispatch.grant, call.dispatch.model),
        Answer(request.ticket, RefusedError(request.stream, reason, cause)),
    ]


def _as_piece(value: object) -> Piece:
    piece = Piece(value) if isinstance(value, str) else value
    if not (isinstance(piece, Piece) and isinstance(piece.text, str)):
        raise TypeError(f"a generative backend returns text or a Piece, not {value!r:.80}")
    # A model that has nothing to add would otherwise be asked for ever.
    return piece if piece.text else Piece("", finished=True)
