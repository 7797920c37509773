"""The waiting requests of one stream, under its queue policy."""

import math
from collections import OrderedDict
from collections.abc import Hashable

from slackwater.actors.messages import Ticket
from slackwater.actors.messages.admission import LastArrival, RequestOffer
from slackwater.actors.messages.streams import Request
from slackwater.actors.terms.fresh import fresh_until, seconds
from slackwater.actors.terms.requests import Reason
from slackwater.actors.terms.streams import Stream

# A source is one sender of a stream's requests, such as a camera, named by the requests' `key`. The
# governor predicts each source's next request. Tracking more sources than this would not help: with
# so many, some request is always about to arrive.
MAX_SOURCES = 64


class StreamQueue:
    """Requests in order. Under the `latest` policies a newer capture takes an older one's place."""

    def __init__(self, stream: Stream) -> None:
        self._policy = stream.queue
        self._capacity = stream.max_waiting
        self._max_age = math.inf if stream.queue == "never_drop" else seconds(stream.max_age_ms)
        # A plain dict finds its first entry only by stepping over all that were removed.
        self._requests: OrderedDict[Hashable, tuple[Request, float]] = OrderedDict()
        """Each request and its time of arrival, keyed by `_place`."""
        self._places: dict[Ticket, Hashable] = {}
        self._sources: dict[Hashable, LastArrival] = {}

    def __len__(self) -> int:
        return len(self._requests)

    def add(self, request: Request, now: float) -> tuple[Request, Reason] | None:
        """Queues a request. Returns the one to refuse, if any: itself, or the one it replaces."""
        self._record_arrival(request, now)
        if now > fresh_until(request.captured_at, self._max_age):
            return request, "stale"
        place = self._place(request)
        before = self._requests.get(place)
        if before and before[0].captured_at > request.captured_at:
            return request, "superseded"
        if not request.has_room:
            return request, "queue_full"
        # A `never_drop` queue is never full, because the client makes its callers wait.
        if not before and len(self._requests) >= self._capacity and self._policy != "never_drop":
            return request, "queue_full"
        self._requests[place] = request, now
        self._places[request.ticket] = place
        if not before:
            return None
        del self._places[before[0].ticket]
        return before[0], "superseded"

    def remove(self, ticket: Ticket) -> Request | None:
        if ticket not in self._places:
            return None
        return self._requests.pop(self._places.pop(ticket))[0]

    def head(self) -> Request | None:
        return next(iter(self._requests.values()))[0] if self._requests else None

    def head_fresh_until(self) -> float:
        head = self.head()
        return fresh_until(head.captured_at, self._max_age) if head else math.inf

    def offer(self) -> RequestOffer | None:
        for head, arrived_at in self._requests.values():
            return RequestOffer(
                head.stream,
                head.ticket,
                head.captured_at,
                arrived_at,
                head.deadline_s,
                head.size,
                head.account,
                head.tokens,
                tuple(self._sources.values()),
            )
        return None

    def _record_arrival(self, request: Request, now: float) -> None:
        last = self._sources.pop(request.key, None)
        if last is None or last.captured_at <= request.captured_at:
            last = LastArrival(request.captured_at, now, request.size)
        self._sources[request.key] = last
        if len(self._sources) > MAX_SOURCES:
            del self._sources[next(iter(self._sources))]

    def _place(self, request: Request) -> Hashable:
        """Returns a value that is equal for the requests that replace each other."""
        if self._policy == "latest":
            return None
        return request.key if self._policy == "latest_per_key" else request.ticket
