"""What the governor knows of one stream: its waiting request, its rhythm and its variants."""

import math
from collections.abc import Set
from typing import NamedTuple

from slackwater.actors.governor.forecast import Claim
from slackwater.actors.governor.runtimes import Runtimes
from slackwater.actors.messages.admission import RequestOffer
from slackwater.actors.terms.clocks import DeviceState
from slackwater.actors.terms.fresh import seconds
from slackwater.actors.terms.streams import Stream, Variant

PERIODS_UNTIL_STOPPED = 2.5  # one lost frame is not the end of a stream
FIRST_PATIENCE_S = 1.0
MAX_PATIENCE_S = 8.0  # a probe that proves the doubt wrong costs others a frame or so
NOMINAL_COST = 1.0, 1.25  # a generative stream's runtimes are multiples of its stated cost

LAGGING = 1  # a stream that is short of its minimum progress outranks unguarded work only
_TIERS = {"protected": 0, "high": 0, "normal": 2, "best_effort": 3}


class Choice(NamedTuple):
    model: str
    runtimes: Runtimes


class Outlook:
    def __init__(self, name: str, stream: Stream, conflicts: Set[str], now: float) -> None:
        self.name = name
        self.stream = stream
        self.conflicts = conflicts
        self.protected = stream.importance == "protected"
        self.guarded = stream.guarded
        self.max_age = seconds(stream.max_age_ms)
        self.period = seconds(stream.period_ms)
        self._deadline = seconds(stream.deadline_ms)
        self._jitter = stream.release_jitter_envelope_ms / 1000
        self.choices = [Choice(v.model, _prior(stream, v)) for v in stream.choices(name)]
        self._choices_in: dict[DeviceState, list[Choice]] = {"unknown": self.choices}
        self.offer: RequestOffer | None = None
        self.lagging = self.denied = False
        self.chosen = 0
        self._changed_at = -math.inf
        self._served_capture = -math.inf
        # Until a stream has had the time to start, it is expected at any moment.
        self._newest_capture, self._newest_arrival = now - self.period, now
        self._transport = 0.0
        self._passed_over_since = math.inf
        self._patience = FIRST_PATIENCE_S

    def device_changed(self, state: DeviceState) -> None:
        """Each state has runtimes of its own. A new one starts from those of the last."""
        if state not in self._choices_in:
            self._choices_in[state] = [
                Choice(model, Runtimes(known.typical, known.safe)) for model, known in self.choices
            ]
        self.choices = self._choices_in[state]

    def offered(self, offer: RequestOffer, now: float) -> None:
        self.offer = offer
        self._newest_capture, self._newest_arrival = offer.newest_capture, offer.newest_arrival
        self._transport = offer.newest_arrival - offer.newest_capture
        self._passed_over_since = min(self._passed_over_since, now)

    def admitted(self, offer: RequestOffer, choice: int, now: float) -> None:
        self.offer = None
        self._served_capture = max(self._served_capture, offer.captured_at)
        if choice != self.chosen:
            self.chosen, self._changed_at = choice, now
        if choice == 0:
            self._passed_over_since = math.inf
            if self.choices[0].runtimes.established:
                self._patience = FIRST_PATIENCE_S

    def may_upgrade_at(self) -> float:
        return self._changed_at + self.stream.variant_dwell_ms / 1000

    def doubts_at(self) -> float:
        return self._passed_over_since + self._patience

    def doubt(self, now: float) -> None:
        """A variant that was slow for a while must not be shut out for good by what it taught."""
        self._passed_over_since = now
        doubted = [choice.runtimes.doubt(now - FIRST_PATIENCE_S) for choice in self.choices]
        if any(doubted):
            self._patience = min(2 * self._patience, MAX_PATIENCE_S)

    def rank(self) -> tuple[int, float, float]:
        """Guarded streams take turns by need. Look-ahead keeps that from harming protected ones."""
        offer = self.offer
        assert offer is not None
        if self.lagging:
            return LAGGING, self._served_capture, offer.arrived_at
        return _TIERS[self.stream.importance], self._offer_due_at(offer), offer.arrived_at

    def target_at(self, offer: RequestOffer, soonest_end: float) -> float:
        """What a variant should end by. Supply that is lost already is no reason to hurry."""
        deadline_at = offer.captured_at + self._limit(offer.deadline_s)
        due_at = self._offer_due_at(offer)
        return due_at if soonest_end <= due_at else deadline_at

    def _limit(self, deadline_s: float | None) -> float:
        return min(deadline_s or self._deadline, self.max_age)

    def _offer_due_at(self, offer: RequestOffer) -> float:
        return self._due_at(offer.captured_at, offer.arrived_at, offer.deadline_s)

    def _due_at(self, captured_at: float, arrived_at: float, deadline_s: float | None) -> float:
        """The request's deadline, or the end of the stream's supply if that comes first."""
        limit = self._limit(deadline_s)
        if limit == math.inf:
            return arrived_at if self.period == math.inf else captured_at + self.period
        if self.period == math.inf or self.max_age == math.inf:
            return captured_at + limit
        return min(captured_at + limit, self._served_capture + self.max_age)

    def stops_at(self) -> float:
        """When it is no longer expected, unless another request comes."""
        if not self.guarded or self.period == math.inf:
            return -math.inf
        return self._newest_arrival + PERIODS_UNTIL_STOPPED * self.period + 2 * self._jitter

    def claims(self, now: float, duration: float) -> list[Claim]:
        claims = []
        if offer := self.offer:
            claims.append(
                Claim(now, self._offer_due_at(offer), duration, self.name, self.conflicts)
            )
        if now < self.stops_at():
            captured_at = self._newest_capture + self.period - self._jitter
            arrives_at = max(now, captured_at + self._transport)
            due_at = self._due_at(arrives_at - self._transport, arrives_at, None)
            if offer:
                due_at = max(due_at, claims[0].due_at + self.period)
            claims.append(Claim(arrives_at, due_at, duration, self.name, self.conflicts))
        return claims


def _prior(stream: Stream, variant: Variant) -> Runtimes:
    if stream.generative:
        return Runtimes(*NOMINAL_COST)
    return Runtimes((variant.p50_ms or 0) / 1000, (variant.p99_ms or 0) / 1000)
