"""The door for requests: it checks them, takes their payloads, and sees how each one ends."""

import itertools
import numbers
from collections.abc import Hashable
from typing import Any

import anyio
from msgspec.structs import replace

from slackwater.actors.door import Door
from slackwater.actors.messages import streams as say
from slackwater.actors.post import Clock
from slackwater.actors.terms.config import Config
from slackwater.actors.terms.fresh import ROUNDING_S, is_fresh, seconds
from slackwater.actors.terms.limits import open_requests
from slackwater.actors.terms.payload import snapshot
from slackwater.actors.terms.requests import Generation, Inference, RefusedError
from slackwater.actors.terms.settings import MAX_MS
from slackwater.actors.terms.streams import Stream
from slackwater.storage.errors import UsageError


class RequestDoor:
    def __init__(self, door: Door, config: Config, clock: Clock) -> None:
        self._door = door
        self._clock = clock
        self._streams = config.streams
        self._rooms = {
            name: anyio.Semaphore(open_requests(stream, config.slots), fast_acquire=True)
            for name, stream in config.streams.items()
        }
        self._jobs = {
            name: anyio.Semaphore(open_requests(stream, config.slots))
            for name, stream in config.streams.items()
            if stream.generative
        }
        self._accounts = itertools.count(1)

    async def infer(
        self,
        name: str,
        payload: Any,
        captured_at: float | None,
        key: Hashable,
        deadline_ms: float | None,
    ) -> Inference:
        stream = self._stream(name, generative=False)
        captured_at = self._capture_time(captured_at)
        if (key is None) == (stream.queue == "latest_per_key"):
            raise UsageError(f'{name}: give a key if, and only if, its queue is "latest_per_key"')
        try:
            hash(key)
        except TypeError as error:
            raise UsageError(f"{name}: the key {key!r} cannot be hashed: use text") from error
        if deadline_ms is not None and not (_is_number(deadline_ms) and 0 < deadline_ms <= MAX_MS):
            raise UsageError(f"{name}: deadline_ms is {deadline_ms!r}: give a positive number")
        deadline_s = None if deadline_ms is None else deadline_ms / 1000
        request = say.Request(0, name, *snapshot(payload), captured_at, key, deadline_s)
        model, value = await self._send(request)
        return Inference(value, model, captured_at, *self._deliver(name, model, captured_at))

    async def generate(
        self, name: str, prompt: str, max_tokens: int | None, captured_at: float | None
    ) -> Generation:
        generative = self._stream(name, generative=True).generative
        assert generative is not None
        captured_at = self._capture_time(captured_at)
        if not isinstance(prompt, str):
            raise UsageError(f"{name}: the prompt is a {type(prompt).__name__}: give text")
        if max_tokens is not None and (type(max_tokens) is not int or max_tokens < 1):
            raise UsageError(f"{name}: max_tokens is {max_tokens!r}: give a whole number from 1")
        left = ceiling = min(max_tokens or generative.max_total_tokens, generative.max_total_tokens)

        account, text, pieces, finished, model = next(self._accounts), "", 0, False, ""
        async with self._jobs[name]:
            self._door.tell(say.OpenAccount(account, ceiling))
            try:
                while left and not finished:
                    context = snapshot(prompt + text)
                    model, piece = await self._send(
                        say.Request(0, name, *context, captured_at, account=account, tokens=left)
                    )
                    text, pieces, finished = text + piece.text, pieces + 1, piece.finished
                    left = await self._door.ask(lambda ticket: say.AskTokensLeft(ticket, account))
            finally:
                self._door.tell(say.CloseAccount(account))
        age_ms, fresh = self._deliver(name, model, captured_at)
        return Generation(text, ceiling - left, pieces, finished, age_ms, fresh)

    async def _send(self, request: say.Request) -> tuple[str, Any]:
        """The model that served it, and its value."""
        name, tickets = request.stream, []

        def ticketed(ticket: int) -> say.Request:
            tickets.append(ticket)
            return replace(request, ticket=ticket)

        try:
            served: tuple[str, Any] = await self._door.ask(ticketed, room=self._rooms[name])
        except RefusedError as refusal:
            self._door.tell(say.RequestEnded(name, request.captured_at, refusal.reason))
            raise
        except anyio.get_cancelled_exc_class():
            for ticket in tickets:
                self._door.tell(say.Leave(ticket, name))
                self._door.tell(say.RequestEnded(name, request.captured_at, "cancelled"))
            raise
        return served

    def _deliver(self, name: str, model: str, captured_at: float) -> tuple[float, bool]:
        """Its age in milliseconds, and whether it is fresh."""
        now = self._clock()
        self._door.tell(say.RequestEnded(name, captured_at, None, model))
        max_age_s = seconds(self._streams[name].max_age_ms)
        return (now - captured_at) * 1000, is_fresh(captured_at, now, max_age_s)

    def _stream(self, name: str, *, generative: bool) -> Stream:
        if name not in self._streams:
            known = ", ".join(self._streams) or "none"
            raise UsageError(f"there is no stream {name!r}: add it to the config (it has {known})")
        stream = self._streams[name]
        if bool(stream.generative) != generative:
            right = "generate" if stream.generative else "infer"
            raise UsageError(f"{name} is {'not ' * generative}a generative stream: call {right}")
        return stream

    def _capture_time(self, captured_at: float | None) -> float:
        now = self._clock()
        if captured_at is None:
            return now
        if not (_is_number(captured_at) and -MAX_MS < captured_at <= now + ROUNDING_S):
            raise UsageError(
                f"captured_at is {captured_at!r}, and it is now {now:.3f}: it cannot lie in the "
                "future, so take it from runtime.now(), and not from time.time()"
            )
        return float(captured_at)


def _is_number(value: object) -> bool:
    return type(value) is float or isinstance(value, numbers.Real)
