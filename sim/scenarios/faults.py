"""The faults that a scenario can inject into streams, and the injector that fires them."""

import random
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Annotated, Literal

from msgspec import Meta

from slackwater.actors.terms.settings import MillisecondsOrZero, Settings
from slackwater.actors.terms.streams import Name, Share
from slackwater.errors import UsageError

# "The counter" is the backend's count of a model's finished calls.
FaultKind = Literal[
    "slow",  # calls take `factor` times as long
    "hang",  # calls do not end before the fault does
    "failure",  # calls end in an error, and the counter includes them
    "rejection",  # calls are rejected, and the counter does not include them
    "lost_reply",  # calls run, and nothing comes back
    "broken_call",  # calls run, and their connection breaks midway
    "lost_request",  # calls never arrive, and nothing comes back
    "slow_counter",  # readings of the counter are slow, and out of date on arrival
    "bad_count",  # readings of the counter are malformed
    "leaving_callers",  # callers cancel their requests
    "burst",  # cameras send `factor` frames for each one
    "flood",  # a burst whose frames each take half of the payload budget
    "restart",  # the backend loses its calls and counters, and is down for `for_ms`
    "foreign_calls",  # another client adds `factor` calls to the counter
    "suspend",  # the host sleeps, so the runtime's clock jumps by `for_ms`
]

# The faults that hit a stream's camera, rather than a model.
CALLER_FAULTS = ("leaving_callers", "burst", "flood")
ONE_SHOT_FAULTS = ("restart", "foreign_calls", "suspend")
_FAULTS_WITH_FACTOR = ("slow", "burst", "flood", "foreign_calls")


class Fault(Settings, frozen=True, kw_only=True):
    """One fault, which is active from `at_ms` for `for_ms`."""

    kind: FaultKind
    at_ms: MillisecondsOrZero
    for_ms: MillisecondsOrZero = 0.0
    share: Share = 1.0
    """The probability that the fault hits a call or frame while it is active."""
    factor: Annotated[float, Meta(ge=1, le=1000)] | None = None
    """The strength of one of `_FAULTS_WITH_FACTOR`, as `FaultKind` describes."""
    target: Name | None = None
    """The model that is hit, or the stream for one of `CALLER_FAULTS`. None means all."""

    @property
    def is_one_shot(self) -> bool:
        """Whether the fault fires once at `at_ms`, rather than on each call or frame."""
        return self.kind in ONE_SHOT_FAULTS

    @property
    def ends_at(self) -> float:
        """The end of the fault, in seconds."""
        return (self.at_ms + self.for_ms) / 1000

    def check(self) -> None:
        if (self.factor is None) == (self.kind in _FAULTS_WITH_FACTOR):
            raise UsageError(
                f"factor: give it for {', '.join(_FAULTS_WITH_FACTOR)}, and for no other"
            )
        if (self.for_ms == 0) != (self.kind == "foreign_calls"):
            raise UsageError("for_ms: give it for every kind but foreign_calls")
        if self.is_one_shot and self.share != 1:
            raise UsageError(f"share: a {self.kind} fault happens once: remove it")
        if self.kind in ("restart", "suspend") and self.target:
            raise UsageError(f"target: a {self.kind} affects every model and stream: remove it")


class FaultInjector:
    """Decides with seeded draws which calls and frames a fault hits, and counts the hits."""

    def __init__(self, faults: Sequence[Fault], seed: int, clock: Callable[[], float]) -> None:
        self._by_kind: dict[FaultKind, list[Fault]] = {}
        for fault in faults:
            self._by_kind.setdefault(fault.kind, []).append(fault)
        self._rng = random.Random(f"faults {seed}")
        self._clock = clock
        self.fired: Counter[FaultKind] = Counter()

    def maybe_fire(self, kind: FaultKind, target: str) -> Fault | None:
        """Returns the active fault of this kind that hits `target` now, if any, and counts the hit.

        `target` names a model, or a stream for one of `CALLER_FAULTS`.
        """
        for fault in self._by_kind.get(kind, ()):
            is_active = fault.at_ms / 1000 <= self._clock() < fault.ends_at
            if is_active and fault.target in (None, target) and self._rng.random() < fault.share:
                self.fired[kind] += 1
                return fault
        return None
