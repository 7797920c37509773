"""Predicts a periodic stream's next arrivals from its recent ones."""

import math
from collections import deque
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

from slackwater.actors.messages.admission import LastArrival

PERIODS_UNTIL_STOPPED = 2.5  # silent periods; over 2, so that one lost frame is not a stop
HISTORY_LENGTH = 16  # inter-arrival times that are remembered
# With this many long inter-arrival times in the history, a source is taken to skip frames often.
# Fewer count as outliers: keeping the slot idle for a rare skipped frame costs little.
MIN_LONG_INTERVALS = 3
GRACE_PERIODS = 0.1  # a margin on the longest observed lateness, before a frame counts as skipped


class _SkipTiming(NamedTuple):
    """The timing of skipped frames, in seconds since a source's last request."""

    skipped_after: float
    """A frame that has not arrived by then counts as skipped."""
    next_arrival: float
    """When the frame after a skipped one is expected."""


class ArrivalPredictor:
    """Predicts when each source sends next. A source is one `key` of `infer`, such as a camera.

    A source is expected one period after its last request, and at any moment once it is overdue.
    Some sources often skip frames, such as a client that sends none while it awaits a result. An
    overdue frame of such a source counts as skipped. Otherwise the governor would keep the slot
    idle for that frame until the following one arrives.
    """

    def __init__(self, period: float, jitter: float, now: float) -> None:
        self._period = period
        self._jitter = jitter
        self._stopped_after = PERIODS_UNTIL_STOPPED * period + 2 * jitter
        # A placeholder that is due now, so that the stream's first request is expected too.
        self._sources: Sequence[LastArrival] = [LastArrival(now - period, now - period, 0)]
        self._intervals = deque([period] * HISTORY_LENGTH, HISTORY_LENGTH)
        self._skips: _SkipTiming | None = None

    def observe(self, sources: Sequence[LastArrival]) -> None:
        """Records each source's newest request. The one that arrived last is last in `sources`."""
        replaced = set(self._sources).difference(sources)
        # If exactly one known source has sent again, that gives an inter-arrival time.
        if len(replaced) == 1 and len(sources) == len(self._sources):
            interval = sources[-1].arrived_at - replaced.pop().arrived_at
            self._intervals.append(min(interval, self._stopped_after))
            self._skips = self._estimate_skip_timing()
        self._sources = sources

    def expected(self, now: float) -> Iterator[tuple[LastArrival, float]]:
        """Yields each source that has not stopped, with the earliest time of its next request."""
        for source in self._sources:
            last, interval = source.arrived_at, self._period
            if self._skips and now >= last + self._skips.skipped_after:
                interval = self._skips.next_arrival
            if now < last + self._stopped_after:
                yield source, max(now, last + interval - self._jitter)

    def next_expiry(self, now: float) -> float:
        """The next time at which an overdue source counts as having skipped a frame, or stopped."""
        timeouts = [self._stopped_after]
        if self._skips:
            timeouts.append(self._skips.skipped_after)
        expiries = (source.arrived_at + each for source in self._sources for each in timeouts)
        return min((at for at in expiries if at > now), default=math.inf)

    def _estimate_skip_timing(self) -> _SkipTiming | None:
        """Separates late frames from skipped ones. Returns None unless frames are often skipped.

        The sorted inter-arrival times are split at their largest jump. In 33, 35, 36, 66 and 67 ms,
        for example, the times up to 36 are late frames, and those from 66 follow a skipped one.
        """
        grace = GRACE_PERIODS * self._period + self._jitter
        intervals = sorted(self._intervals)
        if intervals[-MIN_LONG_INTERVALS] <= self._period + grace:
            return None
        without_outliers = intervals[: 1 - MIN_LONG_INTERVALS]
        late = [interval for interval in without_outliers if interval > self._period]
        before, after = max(pairwise([self._period, *late]), key=lambda pair: pair[1] - pair[0])
        return _SkipTiming(before + grace, after) if before + grace < after else None
