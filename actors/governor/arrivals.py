"""Predicts a periodic stream's next arrivals from its recent ones."""

import math
from collections import deque
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

from slackwater.actors.messages.admission import LastArrival

PERIODS_UNTIL_STOPPED = 2.5  # one lost frame is not the end of a stream
HISTORY = 16  # inter-arrival times that are remembered
# So many long inter-arrival times show that a source skips frames. Fewer are outliers, and it
# costs little to keep the slot idle for them.
MIN_LONG_INTERVALS = 3
GRACE_PERIODS = 0.1  # a frame may be this much later than any before it


class _QuietRange(NamedTuple):
    """A range of inter-arrival times, in seconds, that the history does not contain."""

    start: float
    end: float


class ArrivalPredictor:
    """Predicts when each source sends next. A source is one key of the stream, such as a camera.

    A source is expected one period after its last request, and at any moment once it is overdue.
    Some sources often skip frames, as a client does while its call is open. An overdue frame of
    such a source counts as skipped, since the slot would otherwise stay idle until the next one.
    """

    def __init__(self, period: float, jitter: float, now: float) -> None:
        self._period = period
        self._jitter = jitter
        self._stopped_after = PERIODS_UNTIL_STOPPED * period + 2 * jitter
        # Until a stream has had the time to start, it is expected at any moment.
        self._sources: Sequence[LastArrival] = [LastArrival(now - period, now - period, 0)]
        self._intervals = deque([period] * HISTORY, HISTORY)
        self._quiet: _QuietRange | None = None

    def observe(self, sources: Sequence[LastArrival]) -> None:
        """Records each source's newest request. The one that arrived last is last in `sources`."""
        replaced = set(self._sources).difference(sources)
        if len(replaced) == 1 and len(sources) == len(self._sources):
            interval = sources[-1].arrived_at - replaced.pop().arrived_at
            self._intervals.append(min(interval, self._stopped_after))
            self._quiet = self._widest_quiet_range()
        self._sources = sources

    def expected(self, now: float) -> Iterator[tuple[LastArrival, float]]:
        """Yields each source that has not stopped, with the earliest time of its next request."""
        for source in self._sources:
            last, interval = source.arrived_at, self._period
            if self._quiet and now >= last + self._quiet.start:
                interval = self._quiet.end
            if now < last + self._stopped_after:
                yield source, max(now, last + interval - self._jitter)

    def next_expiry(self, now: float) -> float:
        """The next time at which an overdue source counts as having skipped a frame, or stopped."""
        timeouts = [self._stopped_after]
        if self._quiet:
            timeouts.append(self._quiet.start)
        expiries = (source.arrived_at + each for source in self._sources for each in timeouts)
        return min((at for at in expiries if at > now), default=math.inf)

    def _widest_quiet_range(self) -> _QuietRange | None:
        """The range that separates late frames from skipped ones, if frames are often skipped."""
        grace = GRACE_PERIODS * self._period + self._jitter
        intervals = sorted(self._intervals)
        if intervals[-MIN_LONG_INTERVALS] <= self._period + grace:
            return None
        without_outliers = intervals[: 1 - MIN_LONG_INTERVALS]
        late = [interval for interval in without_outliers if interval > self._period]
        before, after = max(pairwise([self._period, *late]), key=lambda pair: pair[1] - pair[0])
        return _QuietRange(before + grace, after) if before + grace < after else None
