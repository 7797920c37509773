"""The coverage actor: records how each request ended, and how fresh each stream has been."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping

import msgspec

from slackwater.actors.core.actor import Actor
from slackwater.actors.core.logs import GuardedLogger
from slackwater.actors.messages import Message
from slackwater.actors.messages.streams import Lagging, RequestEnded
from slackwater.actors.terms.coverage_meter import Coverage, CoverageMeter
from slackwater.actors.terms.requests import Reason
from slackwater.actors.terms.streams import Stream
from slackwater.actors.terms.weakly_hard import WeaklyHard

WARNING_PERIOD_S = 60.0  # a miss budget that stays violated is logged at most this often

_log = GuardedLogger("slackwater.streams")


class StreamStatistics(msgspec.Struct, frozen=True):
    """One stream's totals since the runtime opened."""

    coverage: Coverage
    results: dict[str, int]
    """The number of results, by model."""
    refusals: dict[Reason, int]
    """The number of requests that ended without a result, by reason."""
    samples: int
    """How often freshness has been sampled, which happens once in each period."""
    samples_supplied: int
    """The samples that found a fresh result. Two snapshots give the miss rate between them."""


class CoverageLedger(Actor[RequestEnded]):
    """Warns of violated miss budgets, and tells the governor which streams are lagging.

    A *miss budget* limits how many of a stream's recent samples may find no fresh result. A
    stream's `minimum_background_progress_pct`, its minimum share of fresh samples, is tracked as a
    second such budget, `progress`. The stream is *lagging* if it is about to fall below that share.
    """

    inbox = RequestEnded

    def __init__(self, streams: Mapping[str, Stream], origin: float) -> None:
        self._meters = {name: CoverageMeter(stream, origin) for name, stream in streams.items()}
        self._meters_with_budget = {
            name: meter
            for name, meter in self._meters.items()
            if meter.miss_budget or meter.progress
        }
        self._results: dict[str, Counter[str]] = {name: Counter() for name in streams}
        self._refusals: dict[str, Counter[Reason]] = {name: Counter() for name in streams}
        self._lagging = dict.fromkeys(streams, False)
        self._warned_at: dict[tuple[str, str], float] = {}

    def handle(self, message: RequestEnded, now: float) -> list[Message]:
        if message.outcome:  # the reason for a refusal
            self._refusals[message.stream][message.outcome] += 1
        else:
            self._results[message.stream][message.model] += 1
            self._meters[message.stream].deliver(message.captured_at, now)
        return []

    def settle(self, now: float) -> Iterator[Message]:
        for name, meter in self._meters_with_budget.items():
            meter.sample(now)
            self._warn_if_violated(name, "miss_budget", meter.miss_budget, now)
            self._warn_if_violated(name, "minimum_background_progress_pct", meter.progress, now)
            if meter.progress:
                lagging = _is_lagging(meter.progress, meter.samples)
                if lagging != self._lagging[name]:
                    self._lagging[name] = lagging
                    yield Lagging(name, lagging)

    def wake_at(self) -> float:
        return min(
            (each.next_sample_at() for each in self._meters_with_budget.values()), default=math.inf
        )

    def statistics(self, now: float) -> dict[str, StreamStatistics]:
        return {
            name: StreamStatistics(
                meter.coverage(now),
                dict(self._results[name]),
                dict(self._refusals[name]),
                meter.samples,
                meter.samples_supplied,
            )
            for name, meter in self._meters.items()
        }

    def _warn_if_violated(
        self, stream: str, key: str, budget: WeaklyHard | None, now: float
    ) -> None:
        last = self._warned_at.get((stream, key), -math.inf)
        if budget and budget.is_violated and now >= last + WARNING_PERIOD_S:
            self._warned_at[stream, key] = now
            window = budget.budget.window
            missed = budget.misses_in_last(window)
            _log.warning("%s: %s is not met: %d misses in %d samples", stream, key, missed, window)


def _is_lagging(progress: WeaklyHard, samples: int) -> bool:
    """Whether the stream is about to fall below its minimum share of fresh samples.

    Only the newer half of the window counts, with one sample of margin, so that the governor raises
    the stream's priority before the minimum is violated.
    """
    budget = progress.budget
    recent = min(samples, math.ceil(budget.window / 2))
    fresh_samples = recent - progress.misses_in_last(recent)
    return fresh_samples <= math.ceil(recent * (1 - budget.max_misses / budget.window))
