"""The payloads of waiting requests, and whether `payload_budget` has room for one more.

They stay with the door until their dispatch. A copy must be allowed before it is made, and one that
is replaced must go at once: a burst of callers is through the door before any actor has had a turn.

The budget actor still decides alone what may run. So what waits never keeps a call from starting.
"""

from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import Any

from slackwater.actors.core.bus import MessageBus
from slackwater.actors.core.semaphore import Semaphore
from slackwater.actors.core.waker import Waker, bell_maker
from slackwater.actors.messages import Answer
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

_RANKS = {"protected": 0, "high": 1, "normal": 2, "best_effort": 2}
_LOWEST_FIRST = 2, 1, 0


@dataclass(eq=False, slots=True)
class Copy:
    """One request's payload."""

    request: Request
    value: Any
    ticket: int = 0
    is_waiting: bool = True


@dataclass(slots=True)
class _StreamPayloads:
    rank: int
    replaces: bool
    waiting: int = 0
    newest: dict[Hashable, Copy] = field(default_factory=dict)
    """By key, where a newer capture replaces an older one."""
    line: Semaphore = field(default_factory=lambda: Semaphore(1))
    """Of `never_drop` callers. The one that holds it is the next to get room."""


class Payloads:
    def __init__(self, config: Config, bus: MessageBus) -> None:
        self._bus = bus
        self._budget = config.payload_bytes
        self._limits = _limits(self._budget, list(config.streams.values()))
        self._streams = {
            name: _StreamPayloads(_RANKS[stream.importance], stream.queue.startswith("latest"))
            for name, stream in config.streams.items()
        }
        self._bytes = [0] * len(_LOWEST_FIRST)
        """By rank, of waiting requests and of calls that have not really ended."""
        self._queued: dict[int, Copy] = {}
        self._running: dict[int, Request] = {}
        self._bells: dict[str, Waker] = {}
        bus.listen(RequestChosen, self._on_hand_over)
        bus.listen(Ended, self._on_ended)

    def keep(self, request: Request, payload: Any, *, may_replace: bool) -> Copy | None:
        """A copy, if there is room for it. Only a request that is sent at once may replace."""
        stream = self._streams[request.stream]
        replaced = stream.newest.get(request.key) if may_replace else None
        if request.size > self._budget or not self._has_room(request, replaced):
            return None
        copy = Copy(request, snapshot(payload))
        stream.waiting += 1
        self._bytes[stream.rank] += request.size
        return copy

    async def keep_in_turn(self, request: Request, payload: Any) -> Copy | None:
        """Waits for room, unless the payload is too large ever to have any."""
        line = self._streams[request.stream].line
        if request.size > self._budget or (line.value and self._has_room(request)):
            return self.keep(request, payload, may_replace=False)
        before = checksum(payload)
        async with line:
            while not self._has_room(request):
                bell = self._bells[request.stream] = bell_maker()()
                await bell.wait()
            if (payload_size(payload), checksum(payload)) != (request.size, before):
                raise UsageError(
                    f"{request.stream}: the payload changed while it waited for room in "
                    "payload_budget: give each request a buffer of its own, or raise the budget"
                )
            return self.keep(request, payload, may_replace=False)

    def queued(self, copy: Copy, ticket: int) -> None:
        """Of two captures with one key, the queue is about to refuse the older."""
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

    def drop(self, copy: Copy) -> None:
        """Frees it, unless it has been dispatched or dropped already."""
        if copy.is_waiting:
            self._stop_waiting(copy)
            self._release(copy.request)

    def _has_room(self, request: Request, replaced: Copy | None = None) -> bool:
        stream = self._streams[request.stream]
        # Every stream may have one request waiting, so none can be locked out.
        if stream.waiting == (1 if replaced else 0):
            return True
        if replaced and request.size <= replaced.request.size:
            return True
        growth, used = request.size - (replaced.request.size if replaced else 0), 0
        for rank in _LOWEST_FIRST:
            used += self._bytes[rank]
            if rank > stream.rank:
                # What lesser streams hold beyond their limit is not taken from this one's room.
                used = min(used, self._limits[rank])
            elif used + growth > self._limits[rank]:
                return False
        return True

    def _on_hand_over(self, call: RequestChosen) -> None:
        request = call.request
        copy = self._queued.get(request.ticket)
        if copy is None:
            # It was replaced, or its caller left, after the queue had chosen it.
            self._bus.send(Answer(request.ticket, RefusedError(request.stream, "superseded")))
            self._bus.send(Ended(call.grant, returned_bytes=0))
            return
        if call.counted:
            # Reconciliation hears first, or the counter could run ahead of its target.
            self._bus.send(CountedCallStarted(call.grant, call.model))
        self._bus.send(DispatchCall(call.grant, request, copy.value, call.model, call.tokens))
        self._running[call.grant] = request
        self._stop_waiting(copy)
        self._wake()

    def _on_ended(self, ended: Ended) -> None:
        if request := self._running.pop(ended.grant, None):
            self._release(request)

    def _stop_waiting(self, copy: Copy) -> None:
        stream = self._streams[copy.request.stream]
        copy.value, copy.is_waiting = None, False
        stream.waiting -= 1
        self._queued.pop(copy.ticket, None)
        if stream.newest.get(copy.request.key) is copy:
            del stream.newest[copy.request.key]

    def _release(self, request: Request) -> None:
        self._bytes[self._streams[request.stream].rank] -= request.size
        self._wake()

    def _wake(self) -> None:
        while self._bells:
            self._bells.popitem()[1].ring()


def _limits(budget: int, streams: list[Stream]) -> list[int]:
    """By rank, the most that its streams and all lesser ones may hold together.

    A guarded class keeps half from those below it, if it can have more than one request waiting.
    """
    limits = [budget]
    for importance in ("protected", "high"):
        queues = any(stream.importance == importance and stream.room > 1 for stream in streams)
        limits.append(limits[-1] // 2 if queues else limits[-1])
    return limits
