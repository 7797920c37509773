"""Look-ahead: what starting one more call now would do to the requests that are expected."""

import heapq
from collections.abc import Sequence, Set
from typing import NamedTuple

from slackwater.actors.terms.fresh import ROUNDING_S

BISECTIONS = 8  # to within half a percent of a period


class Claim(NamedTuple):
    """A guarded request that waits, or is expected."""

    arrives_at: float
    due_at: float
    duration: float
    stream: str
    conflicts: Set[str]


class Busy(NamedTuple):
    until: float
    stream: str


class Forecast:
    def __init__(self, now: float, slots: int, busy: Sequence[Busy], claims: list[Claim]) -> None:
        self._now = now
        self._slots = slots
        self._busy = busy
        self._claims = sorted(claims, key=lambda claim: claim[:2])
        # A claim that is late anyway may not be made later.
        ends = self._ends(busy)
        self._limits = [max(c.due_at, end) for c, end in zip(self._claims, ends, strict=True)]

    def allows(self, stream: str, duration: float) -> bool:
        ends = self._ends([*self._busy, Busy(self._now + duration, stream)])
        return all(end <= limit + ROUNDING_S for end, limit in zip(ends, self._limits, strict=True))

    def longest(self, limit_s: float) -> float:
        """The longest duration that it allows for work that conflicts with no stream."""
        low, high = 0.0, limit_s
        for _ in range(BISECTIONS):
            middle = (low + high) / 2
            low, high = (middle, high) if self.allows("", middle) else (low, middle)
        return low

    def _ends(self, busy: Sequence[Busy]) -> list[float]:
        """When each claim ends, if they take the earliest free slot in order of arrival."""
        placed = list(busy)
        free_at = [call.until for call in busy] + [self._now] * (self._slots - len(busy))
        heapq.heapify(free_at)
        for claim in self._claims:
            rivals = [call.until for call in placed if call.stream in claim.conflicts]
            end = max(free_at[0], claim.arrives_at, *rivals) + claim.duration
            heapq.heapreplace(free_at, end)
            placed.append(Busy(end, claim.stream))
        return [call.until for call in placed[len(busy) :]]
