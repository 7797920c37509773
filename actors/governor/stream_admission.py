"""Admission control for requests: which stream gets a free slot, and with which variant."""

import bisect
import math
from collections.abc import Mapping

from slackwater.actors.governor.grants import GrantTable
from slackwater.actors.governor.lookahead import Lookahead
from slackwater.actors.governor.schedulability import Forecast
from slackwater.actors.governor.slots import ActiveCall, SlotTable
from slackwater.actors.governor.stream_state import StreamState
from slackwater.actors.governor.variants import BEST
from slackwater.actors.messages import Message
from slackwater.actors.messages.admission import AdmitRequest, Ended, RequestOffer, Reserve
from slackwater.actors.messages.streams import HoldModel, Shed
from slackwater.actors.terms.fresh import is_fresh

REVIEW_PERIOD_S = 0.5  # how often waiting streams are checked for starvation, and reconsidered


class StreamAdmission:
    """A non-preemptive scheduler that leaves a slot idle rather than make a guarded call late."""

    def __init__(
        self,
        streams: Mapping[str, StreamState],
        lookahead: Lookahead,
        grants: GrantTable,
        slots: SlotTable,
        now: float,
    ) -> None:
        self._streams = streams
        self._lookahead = lookahead
        self._grants = grants
        self._slots = slots
        self._held_models: set[str] = set()
        """Models that get no new calls while reconciliation reads their count of finished calls."""
        self._review_at = now
        self._retry_at = math.inf

    def decide(self, now: float) -> list[Message]:
        """Reserves resources for one waiting request, sheds (refuses) a stale one, or waits."""
        self._retry_at = math.inf
        if now >= self._review_at:
            self._review_at = now + REVIEW_PERIOD_S
            for stream in self._streams.values():
                stream.update_starved(now)
        if self._grants.awaits_budget("call") or self._slots.is_full:
            return []
        waiting = [stream for stream in self._streams.values() if stream.offer]
        if not waiting:
            return []
        if len(waiting) > 1:
            waiting.sort(key=StreamState.priority)
        if decision := self._first_decision(waiting, now):
            return [decision]
        self._retry_at = min(self._review_at, self._lookahead.next_expiry(now))
        return []

    def wake_at(self) -> float:
        return self._retry_at

    def on_granted(self, grant: int, now: float) -> Message:
        call = self._slots.call(grant)
        stream = self._streams[call.offer.stream]
        stream.on_admitted(call.offer, call.variant, now)
        return AdmitRequest(grant, call.offer, stream.variants.models[call.variant], call.tokens)

    def on_denied(self, grant: int) -> None:
        call = self._slots.remove_call(grant)
        self._streams[call.offer.stream].on_denied()

    def on_budget_freed(self) -> None:
        for stream in self._streams.values():
            stream.on_budget_freed()

    def on_ended(self, ended: Ended, now: float) -> None:
        call = self._slots.remove_call(ended.grant)
        measured = (now - call.started_at) / call.nominal_cost
        # Only a successful call has `stats`. A failed call's duration is a lower bound on the
        # latency, so it is used only if it is above the median. A failed call that was quarantined
        # is never used, since its duration includes the wait to learn that it had ended.
        if ended.stats or (measured > call.latency.typical and not call.quarantined):
            call.latency.observe(measured, now)

    def on_hold(self, hold: HoldModel) -> None:
        if hold.held:
            self._held_models.add(hold.model)
        else:
            self._held_models.discard(hold.model)

    def _first_decision(self, waiting: list[StreamState], now: float) -> Message | None:
        """Returns the first decision about a stream in `waiting`, which is sorted by priority.

        A request may be blocked because running calls hold too many payload bytes, or because a
        stream that it must not overlap (`Config.no_corun`) is running. Later streams that would
        keep it blocked are then skipped, unless they are protected.
        """
        earlier_awaits_payload_budget = False
        would_prolong_conflict: set[str] = set()
        for stream in waiting:
            if stream.awaits_payload_budget:
                earlier_awaits_payload_budget = True
                continue
            must_yield = earlier_awaits_payload_budget or stream.name in would_prolong_conflict
            if must_yield and not stream.protected:
                continue
            if stream.conflicts and self._slots.is_running_any(stream.conflicts):
                would_prolong_conflict |= stream.conflicts
                continue
            stream.variants.probe_if_due(now)
            if decision := self._consider(stream, now):
                return decision
        return None

    def _consider(self, stream: StreamState, now: float) -> Reserve | Shed | None:
        """Decides about the stream's waiting request. None means that it keeps waiting."""
        offer, variants = stream.offer, stream.variants
        assert offer is not None
        usable = [n for n, model in enumerate(variants.models) if model not in self._held_models]
        # A model is held back only briefly, so wait for it rather than switch variants.
        if variants.current not in usable:
            return None

        tokens, nominal_cost = self._size_call(stream, offer, now)
        fastest = min(usable, key=lambda variant: variants.latencies[variant].typical)
        latency = variants.latencies[fastest]
        earliest_finish = now + nominal_cost * latency.typical
        would_be_stale = not is_fresh(offer.captured_at, earliest_finish, stream.max_age)
        if would_be_stale and latency.is_reliable and stream.settings.queue != "never_drop":
            stream.on_shed()
            return Shed(offer.ticket, offer.stream)
        # A call with no latency estimate could take any time, so protected requests go first.
        is_unpredictable = not latency.typical and not stream.protected
        if is_unpredictable and self._lookahead.is_protected_request_waiting():
            return None

        higher_priority_calls = self._lookahead.higher_priority(stream, now)
        best = self._best_variant(stream, usable, stream.target_finish(offer, earliest_finish), now)
        for variant in (fastest,) if best is None else (best, fastest):
            duration = nominal_cost * _assumed_latency(stream, variant)
            if _fits(higher_priority_calls, offer, duration):
                grant = self._grants.issue("call")
                latency = variants.latencies[variant]
                call = ActiveCall(offer, variant, latency, tokens, nominal_cost, now)
                self._slots.add_call(grant, call)
                return Reserve(grant, 0, offer.size, offer.account, tokens)
        return None

    def _best_variant(
        self, stream: StreamState, usable: list[int], finish_by: float, now: float
    ) -> int | None:
        """The best variant that finishes in time, and makes no other guarded stream late."""
        if len(usable) == 1:
            return usable[0]
        others = self._lookahead.other_guarded(stream, now)
        for variant in usable:
            latency = stream.variants.latencies[variant]
            if not stream.variants.may_switch_to(variant, now) or now + latency.safe > finish_by:
                continue
            if others is None or others.allows(latency.typical, stream.name):
                return variant
        return None

    def _size_call(self, stream: StreamState, offer: RequestOffer, now: float) -> tuple[int, float]:
        """Returns `ActiveCall.tokens` and `ActiveCall.nominal_cost` for the offered request.

        A generative call gets as many tokens as fit before a guarded stream needs the slot.
        """
        generative = stream.settings.generative
        if generative is None:
            return 0, 1.0
        higher_priority_calls = self._lookahead.higher_priority(stream, now)
        # A guarded stream that has stopped may resume at any time, and must not wait long.
        max_blocking = min(
            (other.max_blocking for other in self._lookahead.guarded if other is not stream),
            default=math.inf,
        )

        def is_too_long(tokens: int) -> bool:
            duration = generative.cost_s(tokens, offer.size) * _assumed_latency(stream, BEST)
            return duration > max_blocking or not _fits(higher_priority_calls, offer, duration)

        least = min(generative.min_tokens, offer.tokens)
        # Binary search for the most tokens that are not too long.
        tokens = least + bisect.bisect(range(least + 1, offer.tokens + 1), False, key=is_too_long)
        return tokens, generative.cost_s(tokens, offer.size)


def _fits(forecast: Forecast | None, offer: RequestOffer, duration: float) -> bool:
    return forecast is None or forecast.allows(duration, offer.stream, offer.size)


def _assumed_latency(stream: StreamState, variant: int) -> float:
    """The latency to assume when testing whether a call delays higher-priority streams.

    A guarded stream is trusted to take its median. Any other must fit at its 99th percentile.
    """
    latency = stream.variants.latencies[variant]
    return latency.typical if stream.guarded else latency.safe
