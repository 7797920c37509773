"""Admitting requests: which stream gets a free slot, with which variant, and which must wait."""

import bisect
import logging
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from operator import attrgetter

from slackwater.actors.governor.forecast import Accelerator, Busy, Forecast
from slackwater.actors.governor.latency import LatencyEstimator
from slackwater.actors.governor.stream_state import StreamState
from slackwater.actors.messages import Message
from slackwater.actors.messages.admission import AdmitRequest, Ended, RequestOffer, Reserve
from slackwater.actors.messages.streams import Shed
from slackwater.actors.terms.config import Config
from slackwater.actors.terms.fresh import is_fresh

LONGEST_LOAN_S = 0.1
REVIEW_PERIOD_S = 0.5  # of streams that are passed over

_TYPICAL, _LIKELY, _SAFE = map(attrgetter, ("typical", "likely", "safe"))
_log = logging.getLogger("slackwater.streams")


@dataclass(slots=True)
class _Call:
    outlook: StreamState
    offer: RequestOffer
    choice: int
    runtimes: LatencyEstimator
    """Those of the device's state at its dispatch, which it is booked to."""
    tokens: int
    units: float
    """Its nominal cost: 1, or the seconds of a generative piece."""
    started_at: float
    quarantined: bool = False

    def ends_at(self, now: float) -> float:
        if self.quarantined:
            return math.inf
        return max(now, self.started_at + self.units * self.runtimes.typical)


class StreamAdmission:
    def __init__(self, config: Config, grants: Iterator[int], now: float) -> None:
        self._grants = grants
        self._accelerator = Accelerator(config.slots, config.payload_bytes)
        self.outlooks = {
            name: StreamState(name, stream, _conflicts(config, name), now)
            for name, stream in config.streams.items()
        }
        self._guarded = [outlook for outlook in self.outlooks.values() if outlook.guarded]
        self.held_models: set[str] = set()
        self.calls: dict[int, _Call] = {}
        self.lent: dict[int, float] = {}
        """Until when task sequences are expected to have their slots, by grant."""
        self._reserving = False
        self.starved: set[str] = set()
        self._review_at = now
        self.wake_at = math.inf
        # Whatever runs when a stream returns must not keep it waiting for long.
        rhythms = [min(outlook.period, outlook.max_age) for outlook in self.outlooks.values()]
        self._longest_loan_s = min([*rhythms, 2 * LONGEST_LOAN_S]) / 2

    @property
    def slots_in_use(self) -> int:
        return len(self.calls) + len(self.lent)

    def gap(self, now: float, step_s: float) -> tuple[float, bool]:
        """For how long a slot can be lent now, and whether no guarded request is expected."""
        if self._reserving or self.slots_in_use >= self._accelerator.slots:
            return 0.0, False
        forecast = self._forecast(self._guarded, now, _SAFE)
        if forecast is None:
            return self._longest_loan_s, True
        # The guarded streams' slack goes to a waiting request first, unless that fits nowhere.
        if any(
            o.offer and not (o.guarded or o.name in self.starved) for o in self.outlooks.values()
        ):
            forecast.forgo_slack()
        return forecast.longest(max(2 * self._longest_loan_s, step_s)), False

    def next_lapse(self, now: float) -> float:
        """When one more guarded request will no longer be expected, unless it comes."""
        return min((outlook.next_lapse(now) for outlook in self._guarded), default=math.inf)

    def decide(self, now: float) -> list[Message]:
        self.wake_at = math.inf
        if now >= self._review_at:
            self._review(now)
        if self._reserving or self.slots_in_use >= self._accelerator.slots:
            return []
        waiting = [outlook for outlook in self.outlooks.values() if outlook.offer]
        if len(waiting) > 1:
            waiting.sort(key=StreamState.rank)
        bytes_are_awaited = False
        rivals: set[str] = set()
        for outlook in waiting:
            # What comes free goes to the request that waits for it, or to a protected one.
            bytes_are_awaited |= outlook.denied
            must_yield = bytes_are_awaited or outlook.name in rivals
            if outlook.denied or (must_yield and not outlook.protected):
                continue
            if any(call.outlook.name in outlook.conflicts for call in self.calls.values()):
                rivals |= outlook.conflicts
                continue
            if now >= outlook.doubts_at():
                outlook.doubt(now)
            if decision := self._consider(outlook, now):
                return [decision]
        if waiting:
            self.wake_at = min(self._review_at, self.next_lapse(now))
        return []

    def granted(self, grant: int, now: float) -> Message:
        self._reserving = False
        call = self.calls[grant]
        # The queue answers every admission with the stream's next offer.
        call.outlook.admitted(call.offer, call.choice, now)
        model = call.outlook.choices[call.choice].model
        return AdmitRequest(grant, call.offer, model, call.tokens)

    def denied(self, grant: int) -> None:
        self._reserving = False
        self.calls.pop(grant).outlook.denied = True

    def freed(self) -> None:
        for outlook in self.outlooks.values():
            outlook.denied = False

    def ended(self, ended: Ended, now: float) -> None:
        call = self.calls.pop(ended.grant)
        taken = (now - call.started_at) / call.units
        # A call that failed or was cut short still shows how long the slot can be kept. One that
        # had no reply shows only how long its proof took, such as a restart of the backend.
        if ended.stats or (taken > call.runtimes.typical and not call.quarantined):
            call.runtimes.observe(taken, now)

    def _review(self, now: float) -> None:
        self._review_at = now + REVIEW_PERIOD_S
        starved = {name for name, outlook in self.outlooks.items() if outlook.is_starved(now)}
        for name in sorted(starved - self.starved):
            _log.warning("%s is starved: none of its requests has fitted in for 5 s", name)
        self.starved = starved

    def _consider(self, outlook: StreamState, now: float) -> Message | None:
        offer = outlook.offer
        assert offer is not None
        usable = [n for n, c in enumerate(outlook.choices) if c.model not in self.held_models]
        # A model is held only for moments, which is no reason to change variants.
        if outlook.chosen not in usable:
            return None
        tokens, units = self._piece(outlook, offer, now)
        fastest = min(usable, key=lambda choice: outlook.choices[choice].runtimes.typical)
        runtimes = outlook.choices[fastest].runtimes
        soonest = now + units * runtimes.typical
        doomed = runtimes.confirmed and not is_fresh(offer.captured_at, soonest, outlook.max_age)
        if doomed and outlook.stream.queue != "never_drop":
            outlook.shed()
            return Shed(offer.ticket, offer.stream)
        # Look-ahead cannot judge a call of unknown length.
        unknown = not (runtimes.typical or outlook.protected)
        if unknown and any(other.protected and other.offer for other in self._guarded):
            return None

        betters = self._betters(outlook, now)
        choice = self._variant(outlook, usable, outlook.target_at(offer, soonest), now)
        for candidate in (fastest if choice is None else choice, fastest):
            if not betters or betters.allows(
                units * _planned(outlook, candidate), outlook.name, offer.size
            ):
                grant = next(self._grants)
                runtimes = outlook.choices[candidate].runtimes
                self.calls[grant] = _Call(outlook, offer, candidate, runtimes, tokens, units, now)
                self._reserving = True
                return Reserve(grant, 0, offer.size, offer.account, tokens)
        return None

    def _variant(
        self, outlook: StreamState, usable: list[int], by: float, now: float
    ) -> int | None:
        """The best that ends in time and leaves the other guarded streams theirs."""
        if len(usable) == 1:
            return usable[0]
        others = self._forecast([o for o in self._guarded if o is not outlook], now, _TYPICAL)
        for choice in usable:
            if choice < outlook.chosen and now < outlook.may_upgrade_at():
                continue
            runtimes = outlook.choices[choice].runtimes
            if now + runtimes.safe <= by and (
                not others or others.allows(runtimes.typical, outlook.name)
            ):
                return choice
        return None

    def _piece(self, outlook: StreamState, offer: RequestOffer, now: float) -> tuple[int, float]:
        """The tokens of the longest piece that fits the gap, and its nominal cost."""
        generative = outlook.stream.generative
        if generative is None:
            return 0, 1.0
        betters = self._betters(outlook, now)
        # A stream that has stopped may return at any time, and must not wait long then.
        longest = min(
            (min(o.period, o.max_age) for o in self._guarded if o is not outlook), default=math.inf
        )

        def too_long(tokens: int) -> bool:
            duration = generative.cost_s(tokens, offer.size) * _planned(outlook, 0)
            return duration > longest or bool(
                betters and not betters.allows(duration, outlook.name, offer.size)
            )

        least = min(generative.min_tokens, offer.tokens)
        tokens = least + bisect.bisect(range(least + 1, offer.tokens + 1), False, key=too_long)
        return tokens, generative.cost_s(tokens, offer.size)

    def _betters(self, outlook: StreamState, now: float) -> Forecast | None:
        """The forecast for the streams that this one may not make late.

        Room for only the median would make every second request late that is put off to its limit.
        """
        if outlook.protected:
            return None
        betters = [o for o in self._guarded if o.protected or not outlook.guarded]
        return self._forecast(betters, now, _LIKELY if outlook.guarded else _SAFE)

    def _forecast(
        self, outlooks: list[StreamState], now: float, estimate: Callable[[LatencyEstimator], float]
    ) -> Forecast | None:
        claims = []
        for outlook in outlooks:
            duration = estimate(outlook.choices[outlook.chosen].runtimes)
            if generative := outlook.stream.generative:
                duration *= generative.cost_s(generative.min_tokens, 0)
            claims += outlook.claims(now, duration)
        if not claims:
            return None
        busy = [
            Busy(call.ends_at(now), call.outlook.name, call.offer.size)
            for call in self.calls.values()
        ]
        busy += [Busy(max(now, until)) for until in self.lent.values()]
        return Forecast(now, self._accelerator, busy, claims)


def _planned(outlook: StreamState, choice: int) -> float:
    """A guarded stream may put some risk of an overrun on its betters. Others may put none."""
    runtimes = outlook.choices[choice].runtimes
    return runtimes.typical if outlook.guarded else runtimes.safe


def _conflicts(config: Config, stream: str) -> frozenset[str]:
    pairs = [*config.no_corun, *(pair[::-1] for pair in config.no_corun)]
    return frozenset(other for one, other in pairs if one == stream)
