"""The client's side of `infer` and `generate`: checks a request, sends it, and reports its end."""

import itertools
import math
import numbers
from collections.abc import Hashable
from contextlib import suppress
from typing import Any
from weakref import WeakValueDictionary

import anyio
from msgspec.structs import replace

from slackwater.actors.client.client import Client
from slackwater.actors.client.payloads import Payloads
from slackwater.actors.client.semaphore import Semaphore
from slackwater.actors.core.actor import TimeSource
from slackwater.actors.messages import Ticket
from slackwater.actors.messages.streams import (
    AskTokensLeft,
    CallerLeft,
    CloseTokenAccount,
    OpenTokenAccount,
    Request,
    RequestEnded,
)
from slackwater.actors.terms.config import Config
from slackwater.actors.terms.fresh import ROUNDING_S, is_fresh, seconds
from slackwater.actors.terms.limits import open_requests
from slackwater.actors.terms.payload import payload_size
from slackwater.actors.terms.requests import Generation, Inference, RefusedError
from slackwater.actors.terms.settings import MAX_MS, shown
from slackwater.actors.terms.streams import Stream
from slackwater.errors import UsageError


class _KeyProxy:
    """Stands in for the `key` argument of `infer`. Equal keys get the same proxy.

    The key itself is not sent, because its `__hash__` or `__eq__` might raise inside an actor.
    """


class RequestClient:
    def __init__(self, client: Client, config: Config, clock: TimeSource) -> None:
        self._client = client
        self._clock = clock
        self._streams = config.streams
        self._payloads = Payloads(config, client.bus)
        self._key_proxies: WeakValueDictionary[Hashable, _KeyProxy] = WeakValueDictionary()
        self._names = {name: name for name in config.streams}
        self._request_permits = {
            name: Semaphore(open_requests(stream, config.slots))
            for name, stream in config.streams.items()
        }
        self._generation_permits = {
            name: Semaphore(open_requests(stream, config.slots))
            for name, stream in config.streams.items()
            if stream.generative
        }
        self._accounts = itertools.count(1)
        """Numbers the token accounts, in which the budget tracks each `generate` call's tokens."""

    async def infer(
        self,
        name: str,
        payload: Any,
        captured_at: float | None,
        key: Hashable,
        deadline_ms: float | None,
    ) -> Inference:
        name, stream = self._stream(name, generative=False)
        captured_at = self._capture_time(captured_at)
        if (key is None) == (stream.queue == "latest_per_key"):
            raise UsageError(f'{name}: give a key if, and only if, its queue is "latest_per_key"')
        proxy = None if key is None else self._key_proxy(name, key)
        deadline_s = None
        if deadline_ms is not None:
            deadline_s = _as_float(deadline_ms) / 1000
            if not 0 < deadline_s <= MAX_MS / 1000:
                problem = f"{name}: deadline_ms is {shown(deadline_ms)}"
                raise UsageError(f"{problem}: give a positive number")
        # The ticket is 0 until `_send` sets it.
        request = Request(0, name, payload_size(payload), captured_at, proxy, deadline_s)
        model, value = await self._send(request, payload)
        return Inference(value, model, captured_at, *self._deliver(name, model, captured_at))

    async def generate(
        self, name: str, prompt: str, max_tokens: int | None, captured_at: float | None
    ) -> Generation:
        name, stream = self._stream(name, generative=True)
        generative = stream.generative
        assert generative is not None
        captured_at = self._capture_time(captured_at)
        if not isinstance(prompt, str):
            raise UsageError(f"{name}: the prompt is a {type(prompt).__name__}: give text")
        if max_tokens is not None and (type(max_tokens) is not int or max_tokens < 1):
            problem = f"{name}: max_tokens is {shown(max_tokens)}"
            raise UsageError(f"{problem}: give a whole number from 1")
        tokens_left = token_limit = min(
            max_tokens or generative.max_total_tokens, generative.max_total_tokens
        )

        # The text is generated in pieces. Each is one request, which continues the text so far.
        account, text, pieces, finished, model = next(self._accounts), "", 0, False, ""
        async with self._generation_permits[name]:
            self._client.tell(OpenTokenAccount(account, token_limit))
            try:
                while tokens_left and not finished:
                    context = prompt + text
                    request = Request(
                        0,
                        name,
                        payload_size(context),
                        captured_at,
                        account=account,
                        tokens=tokens_left,
                    )
                    model, piece = await self._send(request, context)
                    text, pieces, finished = text + piece.text, pieces + 1, piece.finished
                    tokens_left = await self._client.ask(
                        lambda ticket: AskTokensLeft(ticket, account)
                    )
            finally:
                self._client.tell(CloseTokenAccount(account))
        age_ms, fresh = self._deliver(name, model, captured_at)
        return Generation(text, token_limit - tokens_left, pieces, finished, age_ms, fresh)

    async def _send(self, request: Request, payload: Any) -> tuple[str, Any]:
        """Sends a request, and returns the model that served it and that model's output."""
        name, tickets = request.stream, []
        permits = self._request_permits[name]
        if self._streams[name].queue == "never_drop":
            copy = await self._payloads.copy_when_room(request, payload)
        else:
            # With a free permit the request is sent at once, which `may_replace` requires.
            copy = self._payloads.copy_if_room(request, payload, may_replace=permits.value > 0)

        def with_ticket(ticket: Ticket) -> Request:
            tickets.append(ticket)
            if copy:
                self._payloads.queued(copy, ticket)
            return replace(request, ticket=ticket, has_room=bool(copy and copy.is_waiting))

        try:
            served: tuple[str, Any] = await self._client.ask(with_ticket, permits=permits)
        except RefusedError as refusal:
            self._client.tell(RequestEnded(name, request.captured_at, refusal.reason))
            raise
        except anyio.get_cancelled_exc_class():
            for ticket in tickets:
                self._client.tell(CallerLeft(ticket, name))
                self._client.tell(RequestEnded(name, request.captured_at, "cancelled"))
            raise
        finally:
            if copy:
                self._payloads.drop(copy)
        return served

    def _deliver(self, name: str, model: str, captured_at: float) -> tuple[float, bool]:
        """Reports a delivered result. Returns its age in milliseconds, and whether it is fresh."""
        now = self._clock()
        self._client.tell(RequestEnded(name, captured_at, None, model))
        max_age_s = seconds(self._streams[name].max_age_ms)
        return (now - captured_at) * 1000, is_fresh(captured_at, now, max_age_s)

    def _stream(self, given: str, *, generative: bool) -> tuple[str, Stream]:
        """Looks up a stream, and checks that it is generative or not, as the caller expects.

        The name is returned as the config's plain `str`, because `given` may be a subclass whose
        code must not run in an actor.
        """
        name = self._names.get(given) if isinstance(given, str) else None
        if name is None:
            problem, known = f"there is no stream {shown(given)}", ", ".join(self._streams)
            raise UsageError(f"{problem}: add it to the config (it has {known or 'none'})")
        stream = self._streams[name]
        if stream.generative and not generative:
            raise UsageError(f"{name} is a generative stream: call generate")
        if generative and not stream.generative:
            raise UsageError(f"{name} is not a generative stream: call infer")
        return name, stream

    def _key_proxy(self, name: str, key: Hashable) -> _KeyProxy:
        try:
            # A frozenset caches its hash, so the entry can be removed even if the key is mutated.
            return self._key_proxies.setdefault(frozenset([key]), _KeyProxy())
        except Exception as error:
            problem = f"{name}: the key {shown(key)} cannot be hashed or compared"
            raise UsageError(f"{problem}: use a string") from error

    def _capture_time(self, captured_at: float | None) -> float:
        now = self._clock()
        if captured_at is None:
            return now
        at = _as_float(captured_at)
        if not -MAX_MS < at <= now + ROUNDING_S:
            raise UsageError(
                f"captured_at is {shown(captured_at)}, and it is now {now:.3f}: it cannot lie in "
                "the future, so take it from runtime.now(), and not from time.time()"
            )
        return at


def _as_float(value: object) -> float:
    """Converts a real number. Anything else gives NaN, which fails every range check."""
    if type(value) is float:
        return value
    if isinstance(value, numbers.Real):
        with suppress(OverflowError):
            return float(value)
    return math.nan
