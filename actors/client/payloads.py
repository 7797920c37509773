"""Holds copies of the payloads of waiting requests, within `payload_budget`.

The client keeps each copy until its dispatch, and counts the bytes itself. An actor could not do
that, because a burst of callers passes through the client before any actor runs. So the client must
check for room before it copies, and must free a replaced copy at once.

The client's count decides only whether a new request may wait. Whether a call may start is decided
by the budget actor, which counts only running calls, so waiting payloads never hold up a call.
"""

from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import Any

import anyio

from slackwater.actors.client.semaphore import Semaphore
from slackwater.actors.core.bus import MessageBus
from slackwater.actors.messages import Answer, Ticket
from slackwater.actors.messages.admission import Ended
from slackwater.actors.messages.streams import (
    CountedCallStarted,
    DispatchCall,
    Request,
    RequestChosen,
)
from slackwater.actors.terms.config import Config
from slackwater.actors.terms.payload import checksum, payload_size, snapshot
from slackwater.actors.terms.requests import RefusedError
from slackwater.actors.terms.streams import Stream
from slackwater.errors import UsageError

# Stream classes of the same rank share one byte limit (see `_limits`). 0 is the most important.
_RANKS = {"protected": 0, "high": 1, "normal": 2, "best_effort": 2}
_LEAST_IMPORTANT_FIRST = 2, 1, 0


@dataclass(eq=False, slots=True)
class PayloadCopy:
    """The client's copy of one request's payload."""

    request: Request
    value: Any
    ticket: Ticket = 0
    is_waiting: bool = True


@dataclass(slots=True)
class _StreamPayloads:
    rank: int
    replaces: bool
    """Whether a newer capture replaces a waiting one, as under the `latest` policies."""
    waiting: int = 0
    """The number of copies that are not dispatched yet."""
    newest: dict[Hashable, PayloadCopy] = field(default_factory=dict)
    """The waiting copy for each `Request.key`, if `replaces` is set."""
    turn: Semaphore = field(default_factory=lambda: Semaphore(1))
    """A lock that keeps `never_drop` callers in order. Its holder is the next to get room."""


class Payloads:
    def __init__(self, config: Config, bus: MessageBus) -> None:
        self._bus = bus
        self._budget = config.payload_bytes
        self._limits = _limits(self._budget, list(config.streams.values()))
        self._streams = {
            name: _StreamPayloads(_RANKS[stream.importance], stream.queue.startswith("latest"))
            for name, stream in config.streams.items()
        }
        self._bytes = [0] * len(_LEAST_IMPORTANT_FIRST)
        """The bytes of each rank: of waiting requests, and of calls that may still be running."""
        self._queued: dict[Ticket, PayloadCopy] = {}
        self._running: dict[int, Request] = {}
        """Keyed by grant."""
        self._room_freed: dict[str, anyio.Event] = {}
        """The event that the first waiting caller of each `never_drop` stream waits for."""
        bus.listen(RequestChosen, self._on_chosen)
        bus.listen(Ended, self._on_ended)

    def copy_if_room(
        self, request: Request, payload: Any, *, may_replace: bool
    ) -> PayloadCopy | None:
        """Copies the payload, or returns None if there is no room for it.

        With `may_replace`, the bytes of the waiting copy that this one will replace count as free.
        The old copy is freed only when the new request is sent, so set `may_replace` only if that
        will happen at once.
        """
        stream = self._streams[request.stream]
        replaced = stream.newest.get(request.key) if may_replace else None
        if request.size > self._budget or not self._has_room(request, replaced):
            return None
        copy = PayloadCopy(request, snapshot(payload))
        stream.waiting += 1
        self._bytes[stream.rank] += request.size
        return copy

    async def copy_when_room(self, request: Request, payload: Any) -> PayloadCopy | None:
        """Waits for room, and copies the payload. Returns None if it exceeds the whole budget."""
        turn = self._streams[request.stream].turn
        if request.size > self._budget or (turn.value and self._has_room(request)):
            return self.copy_if_room(request, payload, may_replace=False)
        before = checksum(payload)
        async with turn:
            while not self._has_room(request):
                freed = self._room_freed[request.stream] = anyio.Event()
                await freed.wait()
            if (payload_size(payload), checksum(payload)) != (request.size, before):
                raise UsageError(
                    f"{request.stream}: the payload changed while it waited for room in "
                    "payload_budget: give each request a buffer of its own, or raise the budget"
                )
            return self.copy_if_room(request, payload, may_replace=False)

    def queued(self, copy: PayloadCopy, ticket: Ticket) -> None:
        """Records that a request is being sent to the queue.

        Under the `latest` policies the queue will refuse the older of two captures with the same
        key, so that copy is freed here.
        """
        copy.ticket, self._queued[ticket] = ticket, copy
        stream, key = self._streams[copy.request.stream], copy.request.key
        if not stream.replaces:
            return
        other = stream.newest.get(key)
        if other and other.request.captured_at > copy.request.captured_at:
            self.drop(copy)
            return
        if other:
            self.drop(other)
        stream.newest[key] = copy

    def drop(self, copy: PayloadCopy) -> None:
        """Frees a copy, unless it has been dispatched or dropped already."""
        if copy.is_waiting:
            self._stop_waiting(copy)
            self._release(copy.request)

    def _has_room(self, request: Request, replaced: PayloadCopy | None = None) -> bool:
        stream = self._streams[request.stream]
        # Every stream may have one request waiting, so none can be locked out.
        if stream.waiting == (1 if replaced else 0):
            return True
        if replaced and request.size <= replaced.request.size:
            return True
        growth, used = request.size - (replaced.request.size if replaced else 0), 0
        for rank in _LEAST_IMPORTANT_FIRST:
            used += self._bytes[rank]
            if rank > stream.rank:
                # Less important streams count against this one only up to their own limit.
                used = min(used, self._limits[rank])
            elif used + growth > self._limits[rank]:
                return False
        return True

    def _on_chosen(self, call: RequestChosen) -> None:
        request = call.request
        copy = self._queued.get(request.ticket)
        if copy is None:
            # The request was replaced, or its caller left, after the queue had chosen it.
            self._bus.send(Answer(request.ticket, RefusedError(request.stream, "superseded")))
            self._bus.send(Ended(call.grant, returned_bytes=0))
            return
        if call.counted:  # the model's backend has a counter of finished calls
            # Reconciliation must hear of the call before it starts. Otherwise the counter could
            # include a call that reconciliation does not expect.
            self._bus.send(CountedCallStarted(call.grant, call.model))
        self._bus.send(DispatchCall(call.grant, request, copy.value, call.model, call.tokens))
        self._running[call.grant] = request
        self._stop_waiting(copy)
        self._wake_callers()

    def _on_ended(self, ended: Ended) -> None:
        if request := self._running.pop(ended.grant, None):
            self._release(request)

    def _stop_waiting(self, copy: PayloadCopy) -> None:
        stream = self._streams[copy.request.stream]
        copy.value, copy.is_waiting = None, False
        stream.waiting -= 1
        self._queued.pop(copy.ticket, None)
        if stream.newest.get(copy.request.key) is copy:
            del stream.newest[copy.request.key]

    def _release(self, request: Request) -> None:
        self._bytes[self._streams[request.stream].rank] -= request.size
        self._wake_callers()

    def _wake_callers(self) -> None:
        while self._room_freed:
            _, freed = self._room_freed.popitem()
            freed.set()


def _limits(budget: int, streams: list[Stream]) -> list[int]:
    """Returns, for each rank, the bytes that it and all less important ranks may hold together.

    If a "protected" stream can have more than one request waiting, the less important ranks get
    only half of that rank's limit, to leave room for its backlog. The same holds for "high".
    """
    limits = [budget]
    for importance in ("protected", "high"):
        has_backlog = any(
            stream.importance == importance and stream.max_waiting > 1 for stream in streams
        )
        limits.append(limits[-1] // 2 if has_backlog else limits[-1])
    return limits
