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
    size: int


class Busy(NamedTuple):
    until: float
    stream: str = ""
    size: int = 0


class Accelerator(NamedTuple):
    slots: int
    payload_bytes: int


class Forecast:
    def __init__(
        self, now: float, accelerator: Accelerator, busy: Sequence[Busy], claims: list[Claim]
    ) -> None:
        self._now = now
        self._accelerator = accelerator
        self._busy = busy
        self._claims = sorted(claims, key=lambda claim: claim[:2])
        self._undisturbed = self._ends(busy)
        # A claim that is late anyway may not be made later.
        self._limits = list(map(max, (claim.due_at for claim in self._claims), self._undisturbed))

    def forgo_slack(self) -> None:
        """From now on it allows only what delays no claim at all."""
        self._limits = self._undisturbed

    def allows(self, duration: float, stream: str = "", size: int = 0) -> bool:
        ends = self._ends([*self._busy, Busy(self._now + duration, stream, size)])
        return all(end <= limit + ROUNDING_S for end, limit in zip(ends, self._limits, strict=True))

    def longest(self, limit_s: float) -> float:
        """The longest duration that it allows for work that takes only a slot."""
        if self.allows(limit_s):
            return limit_s
        low, high = 0.0, limit_s
        for _ in range(BISECTIONS):
            middle = (low + high) / 2
            low, high = (middle, high) if self.allows(middle) else (low, middle)
        return low

    def _ends(self, busy: Sequence[Busy]) -> list[float]:
        """When each claim ends, if they take the earliest free slot in order of arrival."""
        slots = self._accelerator.slots
        placed = list(busy)
        free_at = [call.until for call in busy] + [self._now] * (slots - len(busy))
        heapq.heapify(free_at)
        for claim in self._claims:
            start = max(free_at[0], claim.arrives_at)
            if slots > 1:
                start = max(start, self._clear_at(claim, placed))
            heapq.heapreplace(free_at, start + claim.duration)
            placed.append(Busy(start + claim.duration, claim.stream, claim.size))
        return [call.until for call in placed[len(busy) :]]

    def _clear_at(self, claim: Claim, placed: list[Busy]) -> float:
        """When its rivals have ended, and enough others for its payload to fit."""
        room = self._accelerator.payload_bytes - claim.size
        for call in sorted(placed, reverse=True):
            room -= call.size
            if room < 0 or call.stream in claim.conflicts:
                return call.until
        return self._now
