"""The accelerator's slots, and the calls and task sequences that occupy them."""

import math
from collections.abc import Set
from dataclasses import dataclass

from slackwater.actors.governor.latency import LatencyEstimator
from slackwater.actors.governor.schedulability import Occupancy
from slackwater.actors.messages.admission import RequestOffer


@dataclass(slots=True)
class ActiveCall:
    """A call that holds a slot, from its reservation until it is known to have ended."""

    offer: RequestOffer
    """The request that the queue proposed, and for which the slot was reserved."""
    variant: int
    """An index into the stream's `VariantSet`."""
    latency: LatencyEstimator
    """The estimator that learns from this call: its variant's, at the GPU's speed at dispatch."""
    tokens: int
    """The most tokens that the call may produce, or 0 if its stream is not generative."""
    nominal_cost: float
    """The factor that turns `latency`'s estimates into this call's duration.

    It is 1, except for a generative call, whose duration depends on its number of tokens. There it
    is the duration that the stream's settings predict (`Generative.cost_s`), and `latency` learns
    the ratio of the measured duration to that prediction.
    """
    started_at: float
    quarantined: bool = False
    """Whether the call has timed out or broken off, so that only reconciliation can end it."""

    def expected_end(self, now: float) -> float:
        if self.quarantined:
            return math.inf
        return max(now, self.started_at + self.nominal_cost * self.latency.typical)


class SlotTable:
    """The occupants of the slots, by grant. Stream admission and task admission share it."""

    def __init__(self, slots: int) -> None:
        self._slots = slots
        self._calls: dict[int, ActiveCall] = {}
        self._sequence_ends: dict[int, float] = {}

    @property
    def in_use(self) -> int:
        return len(self._calls) + len(self._sequence_ends)

    @property
    def is_full(self) -> bool:
        return self.in_use >= self._slots

    def call(self, grant: int) -> ActiveCall:
        return self._calls[grant]

    def is_running_any(self, streams: Set[str]) -> bool:
        return any(call.offer.stream in streams for call in self._calls.values())

    def occupancies(self, now: float) -> list[Occupancy]:
        calls = [
            Occupancy(call.expected_end(now), call.offer.stream, call.offer.size)
            for call in self._calls.values()
        ]
        return calls + [Occupancy(max(now, end)) for end in self._sequence_ends.values()]

    def add_call(self, grant: int, call: ActiveCall) -> None:
        self._calls[grant] = call

    def quarantine_call(self, grant: int) -> None:
        self._calls[grant].quarantined = True

    def remove_call(self, grant: int) -> ActiveCall:
        return self._calls.pop(grant)

    def add_sequence(self, grant: int, expected_end: float) -> None:
        self._sequence_ends[grant] = expected_end

    def discard_sequence(self, grant: int) -> None:
        """Frees the sequence's slot, if it has one."""
        self._sequence_ends.pop(grant, None)
