"""What can go wrong in a simulation, when, and a record of what really did."""

import random
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Annotated, Literal

from msgspec import Meta

from slackwater.actors.terms.settings import MillisecondsOrZero, Settings
from slackwater.actors.terms.streams import Name, Share
from slackwater.errors import UsageError

FaultKind = Literal[
    "slow",  # calls take `factor` times as long
    "hang",  # calls do not end before the fault does
    "failure",  # calls end in an error, and are counted
    "rejection",  # calls are turned away, and are not counted
    "lost_reply",  # calls run, and nothing comes back
    "broken_call",  # calls run, and their connection breaks midway
    "lost_request",  # calls never arrive, and nothing comes back
    "slow_counter",  # readings of the counter take long, and are old when they come
    "bad_count",  # readings of the counter make no sense
    "leaving_callers",  # callers give up early
    "burst",  # cameras send `factor` frames for each one
    "flood",  # likewise, and each of them takes half of the payload budget
    "restart",  # the backend dies with its calls and counters, and is away for the duration
    "foreign_calls",  # someone else has `factor` calls counted
    "suspend",  # the runtime's clock jumps by the duration
]

OF_CALLERS = ("leaving_callers", "burst", "flood")
MOMENTS = ("restart", "foreign_calls", "suspend")
_WITH_FACTOR = ("slow", "burst", "flood", "foreign_calls")


class Fault(Settings, frozen=True, kw_only=True):
    kind: FaultKind
    at_ms: MillisecondsOrZero
    for_ms: MillisecondsOrZero = 0.0
    share: Share = 1.0
    """Of the calls or frames in that time."""
    factor: Annotated[float, Meta(ge=1, le=1000)] | None = None
    target: Name | None = None
    """A model, or for faults of callers a stream. Without it, all."""

    @property
    def is_moment(self) -> bool:
        """Whether it happens once, and not to whatever passes while it lasts."""
        return self.kind in MOMENTS

    @property
    def ends_at(self) -> float:
        return (self.at_ms + self.for_ms) / 1000

    def check(self) -> None:
        if (self.factor is None) == (self.kind in _WITH_FACTOR):
            raise UsageError(f"factor: give it for {', '.join(_WITH_FACTOR)}, and for no other")
        if (self.for_ms == 0) != (self.kind == "foreign_calls"):
            raise UsageError("for_ms: give it for every kind but foreign_calls")
        if self.is_moment and self.share != 1:
            raise UsageError(f"share: a {self.kind} fault happens once: remove it")
        if self.kind in ("restart", "suspend") and self.target:
            raise UsageError(f"target: a {self.kind} strikes everything: remove it")


class Faults:
    def __init__(self, faults: Sequence[Fault], seed: int, clock: Callable[[], float]) -> None:
        self._by_kind: dict[FaultKind, list[Fault]] = {}
        for fault in faults:
            self._by_kind.setdefault(fault.kind, []).append(fault)
        self._rng = random.Random(f"faults {seed}")
        self._clock = clock
        self.fired: Counter[FaultKind] = Counter()

    def strikes(self, kind: FaultKind, target: str) -> Fault | None:
        for fault in self._by_kind.get(kind, ()):
            lasts = fault.at_ms / 1000 <= self._clock() < fault.ends_at
            if lasts and fault.target in (None, target) and self._rng.random() < fault.share:
                self.fired[kind] += 1
                return fault
        return None
