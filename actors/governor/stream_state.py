"""What the governor knows of one stream: its waiting request, its rhythm and its variants."""

import math
from collections.abc import Set
from typing import NamedTuple

from slackwater.actors.governor.arrivals import ArrivalPredictor
from slackwater.actors.governor.forecast import Claim
from slackwater.actors.governor.latency import LatencyEstimator
from slackwater.actors.messages.admission import RequestOffer
from slackwater.actors.terms.clocks import DeviceState
from slackwater.actors.terms.fresh import seconds
from slackwater.actors.terms.streams import Stream, Variant

FIRST_PATIENCE_S = 1.0
# By whether the stream is guarded. A probe that proves the doubt wrong costs others some frames.
MAX_PATIENCE_S = {True: 8.0, False: 64.0}
STARVED_AFTER_S = 5.0
NOMINAL_COST = 1.0, 1.25  # a generative stream's runtimes are multiples of its stated cost

LAGGING = 1  # a stream that is short of its minimum progress outranks unguarded work only
_TIERS = {"protected": 0, "high": 0, "normal": 2, "best_effort": 3}


class Choice(NamedTuple):
    model: str
    runtimes: LatencyEstimator


class StreamState:
    def __init__(self, name: str, stream: Stream, conflicts: Set[str], now: float) -> None:
        self.name = name
        self.stream = stream
        self.conflicts = conflicts
        self.protected = stream.importance == "protected"
        self.guarded = stream.guarded
        self.max_age = seconds(stream.max_age_ms)
        self.period = seconds(stream.period_ms)
        self._deadline = seconds(stream.deadline_ms)
        self._rhythm: ArrivalPredictor | None = None
        if self.guarded and stream.period_ms:
            self._rhythm = ArrivalPredictor(
                self.period, stream.release_jitter_envelope_ms / 1000, now
            )
        self.choices = [Choice(v.model, _prior(stream, v)) for v in stream.choices(name)]
        self._choices_in: dict[DeviceState, list[Choice]] = {"unknown": self.choices}
        self.offer: RequestOffer | None = None
        self.lagging = self.denied = False
        self.chosen = 0
        self._changed_at = -math.inf
        self._served_capture = -math.inf
        self._passed_over_since = self._unserved_since = self._offered_at = math.inf
        self._patience = FIRST_PATIENCE_S

    def device_changed(self, state: DeviceState) -> None:
        """Each state has runtimes of its own. A new one starts from those of the last."""
        if state not in self._choices_in:
            self._choices_in[state] = [
                Choice(model, LatencyEstimator(known.typical, known.safe))
                for model, known in self.choices
            ]
        self.choices = self._choices_in[state]

    def offered(self, offer: RequestOffer, now: float) -> None:
        resumes = self.offer is None and now > self._offered_at + STARVED_AFTER_S
        self._unserved_since = now if resumes else min(self._unserved_since, now)
        self._passed_over_since = min(self._passed_over_since, now)
        self.offer, self._offered_at = offer, now
        if self._rhythm:
            self._rhythm.sighted(offer.sources)

    def is_starved(self, now: float) -> bool:
        wanted = self.offer is not None or now <= self._offered_at + STARVED_AFTER_S
        return wanted and now >= self._unserved_since + STARVED_AFTER_S

    def shed(self) -> None:
        self.offer = None
        # While a guarded stream gets nothing, a probe costs it nothing.
        if self.guarded:
            self._patience = FIRST_PATIENCE_S

    def admitted(self, offer: RequestOffer, choice: int, now: float) -> None:
        self.offer, self._unserved_since = None, math.inf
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
        boldly = self._patience >= MAX_PATIENCE_S[self.guarded]
        doubted = [c.runtimes.doubt(now - FIRST_PATIENCE_S, boldly=boldly) for c in self.choices]
        if any(doubted):
            self._patience = min(2 * self._patience, MAX_PATIENCE_S[self.guarded])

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

    def next_lapse(self, now: float) -> float:
        return self._rhythm.next_lapse(now) if self._rhythm else math.inf

    def claims(self, now: float, duration: float) -> list[Claim]:
        claims, earliest_due = [], -math.inf
        if offer := self.offer:
            due_at = self._offer_due_at(offer)
            claims.append(Claim(now, due_at, duration, self.name, self.conflicts, offer.size))
            if len(offer.sources) == 1:
                earliest_due = due_at + self.period
        for source, arrives_at in self._rhythm.expected(now) if self._rhythm else ():
            transport_s = source.arrived_at - source.captured_at
            due_at = max(earliest_due, self._due_at(arrives_at - transport_s, arrives_at, None))
            claims.append(
                Claim(arrives_at, due_at, duration, self.name, self.conflicts, source.size)
            )
        return claims


def _prior(stream: Stream, variant: Variant) -> LatencyEstimator:
    if stream.generative:
        return LatencyEstimator(*NOMINAL_COST)
    return LatencyEstimator((variant.p50_ms or 0) / 1000, (variant.p99_ms or 0) / 1000)
