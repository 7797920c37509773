"""The coverage actor: the freshness ledger of every stream."""

import logging
import math
from collections import Counter
from collections.abc import Iterator, Mapping

import msgspec

from slackwater.actors.core.bus import Actor
from slackwater.actors.messages import Message
from slackwater.actors.messages.streams import Lagging, RequestEnded
from slackwater.actors.terms.requests import Reason
from slackwater.actors.terms.streams import Stream
from slackwater.actors.terms.supply import Coverage, Supply
from slackwater.actors.terms.weakly_hard import WeaklyHard

REPORT_PERIOD_S = 60.0  # a budget that stays broken is logged this often at most

_log = logging.getLogger("slackwater.streams")


class StreamStatistics(msgspec.Struct, frozen=True):
    coverage: Coverage
    results: dict[str, int]
    """By model."""
    refusals: dict[Reason, int]
    samples: int
    samples_supplied: int
    """The counts behind the consumer's misses, from which those of any span follow."""


class CoverageLedger(Actor[RequestEnded]):
    inbox = RequestEnded

    def __init__(self, streams: Mapping[str, Stream], origin: float) -> None:
        self._supplies = {name: Supply(stream, origin) for name, stream in streams.items()}
        self._budgeted = {n: s for n, s in self._supplies.items() if s.miss_budget or s.progress}
        self._results: dict[str, Counter[str]] = {name: Counter() for name in streams}
        self._refusals: dict[str, Counter[Reason]] = {name: Counter() for name in streams}
        self._lagging: set[str] = set()
        self._reported_at: dict[tuple[str, str], float] = {}

    def handle(self, message: RequestEnded, now: float) -> list[Message]:
        if message.outcome:
            self._refusals[message.stream][message.outcome] += 1
        else:
            self._results[message.stream][message.model] += 1
            self._supplies[message.stream].deliver(message.captured_at, now)
        return []

    def settle(self, now: float) -> Iterator[Message]:
        for name, supply in self._budgeted.items():
            supply.sample(now)
            self._report(name, "miss_budget", supply.miss_budget, now)
            self._report(name, "minimum_background_progress_pct", supply.progress, now)
            if supply.progress and _lags(supply.progress, supply.samples) != (
                name in self._lagging
            ):
                self._lagging ^= {name}
                yield Lagging(name, name in self._lagging)

    def wake_at(self) -> float:
        return min((s.next_sample_at() for s in self._budgeted.values()), default=math.inf)

    def statistics(self, now: float) -> dict[str, StreamStatistics]:
        return {
            name: StreamStatistics(
                supply.coverage(now),
                dict(self._results[name]),
                dict(self._refusals[name]),
                supply.samples,
                supply.samples_supplied,
            )
            for name, supply in self._supplies.items()
        }

    def _report(self, stream: str, key: str, budget: WeaklyHard | None, now: float) -> None:
        last = self._reported_at.get((stream, key), -math.inf)
        if budget and budget.broken and now >= last + REPORT_PERIOD_S:
            self._reported_at[stream, key] = now
            window = budget.budget.window
            missed = budget.misses_in_last(window)
            _log.warning("%s: %s is not met: %d misses in %d samples", stream, key, missed, window)


def _lags(progress: WeaklyHard, samples: int) -> bool:
    """Looks at half the window, with a sample to spare, so that help comes before a breach."""
    budget = progress.budget
    recent = min(samples, math.ceil(budget.window / 2))
    supplied = recent - progress.misses_in_last(recent)
    return supplied <= math.ceil(recent * (1 - budget.max_misses / budget.window))
