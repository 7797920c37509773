"""A stream's model variants: their latencies, the one in use, and when to probe the others."""

import math

from slackwater.actors.governor.latency import LatencyEstimator
from slackwater.actors.terms.clocks import DeviceState
from slackwater.actors.terms.streams import Stream, Variant

BEST = 0  # the index of the variant with the highest quality

MIN_PROBE_INTERVAL_S = 1.0
# A probe is a trial call of a variant that is estimated to be too slow. A probe that does prove
# slow delays other streams, so the interval between probes doubles, up to these limits.
MAX_GUARDED_PROBE_INTERVAL_S = 8.0
MAX_UNGUARDED_PROBE_INTERVAL_S = 64.0
# A generative stream's initial median and 99th percentile, as multiples of `Generative.cost_s`.
GENERATIVE_PRIOR = 1.0, 1.25


class VariantSet:
    """The variants that a stream may use, indexed from the best quality to the worst.

    A variant that was slow for a while must not be excluded for good by its old measurements. So
    while the best variant is not running, the estimates of idle variants are reset at doubling
    intervals, which lets a call through as a probe.
    """

    def __init__(self, name: str, stream: Stream) -> None:
        variants = stream.allowed_variants(name)
        self.models = [variant.model for variant in variants]
        self.latencies = [_initial_latency(stream, variant) for variant in variants]
        """The variants' estimators for the current `DeviceState` (the GPU's clock speed)."""
        self.current = BEST
        """The variant of the last admitted call."""
        self._latencies_by_state: dict[DeviceState, list[LatencyEstimator]] = {
            "unknown": self.latencies
        }
        self._guarded = stream.guarded
        self._dwell_s = stream.variant_dwell_ms / 1000
        self._switched_at = -math.inf
        self._probe_timer_started_at = math.inf
        self._probe_interval_s = MIN_PROBE_INTERVAL_S
        self._max_probe_interval_s = (
            MAX_GUARDED_PROBE_INTERVAL_S if stream.guarded else MAX_UNGUARDED_PROBE_INTERVAL_S
        )

    def may_switch_to(self, variant: int, now: float) -> bool:
        """A downgrade is always allowed, and an upgrade once `variant_dwell_ms` have passed.

        That time counts from the last switch, and keeps the stream from oscillating between
        variants.
        """
        return variant >= self.current or now >= self._switched_at + self._dwell_s

    def typical_ms(self) -> dict[str, float]:
        """The median latency by model."""
        pairs = zip(self.models, self.latencies, strict=True)
        return {model: round(latency.typical * 1000, 3) for model, latency in pairs}

    def set_device_state(self, state: DeviceState) -> None:
        """Switches to this state's estimators. New ones start from the previous state's values."""
        if state not in self._latencies_by_state:
            self._latencies_by_state[state] = [
                LatencyEstimator(known.typical, known.safe) for known in self.latencies
            ]
        self.latencies = self._latencies_by_state[state]

    def on_offer(self, now: float) -> None:
        self._probe_timer_started_at = min(self._probe_timer_started_at, now)

    def on_shed(self) -> None:
        # A guarded stream whose requests are refused as stale has nothing to lose by a probe.
        if self._guarded:
            self._probe_interval_s = MIN_PROBE_INTERVAL_S

    def on_admitted(self, variant: int, now: float) -> None:
        if variant != self.current:
            self.current, self._switched_at = variant, now
        if variant == BEST:
            self._probe_timer_started_at = math.inf
            if self.latencies[BEST].has_measured_tail:
                self._probe_interval_s = MIN_PROBE_INTERVAL_S

    def probe_if_due(self, now: float) -> None:
        """Resets the idle variants' estimates, if the best has not run for a probe interval."""
        if now < self._probe_timer_started_at + self._probe_interval_s:
            return
        self._probe_timer_started_at = now
        is_fully_backed_off = self._probe_interval_s >= self._max_probe_interval_s
        were_reset = [
            latency.reset_for_probe(now - MIN_PROBE_INTERVAL_S, assume_fastest=is_fully_backed_off)
            for latency in self.latencies
        ]
        if any(were_reset):
            self._probe_interval_s = min(2 * self._probe_interval_s, self._max_probe_interval_s)


def _initial_latency(stream: Stream, variant: Variant) -> LatencyEstimator:
    if stream.generative:
        return LatencyEstimator(*GENERATIVE_PRIOR)
    return LatencyEstimator((variant.p50_ms or 0) / 1000, (variant.p99_ms or 0) / 1000)
