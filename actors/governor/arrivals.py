"""When a periodic stream's next requests are expected, from how its last ones have come."""

import math
from collections import deque
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

from slackwater.actors.messages.admission import LastArrival

PERIODS_UNTIL_STOPPED = 2.5  # one lost frame is not the end of a stream
INTERVALS = 16
HABIT = 3  # of those intervals; fewer long ones are accidents, and cost little to wait through
GRACE_PERIODS = 0.1  # a frame may be this much later than any before it


class _Lull(NamedTuple):
    """A time in which no request comes, in seconds after the last one."""

    starts: float
    ends: float


class ArrivalPredictor:
    """A source is expected a period after its last request, and at any moment once it is overdue.

    One that often leaves frames out, as a client does while its call is open, is given up for that
    frame, or the slot would stand idle until the next.
    """

    def __init__(self, period: float, jitter: float, now: float) -> None:
        self._period = period
        self._jitter = jitter
        self._silence = PERIODS_UNTIL_STOPPED * period + 2 * jitter
        # Until a stream has had the time to start, it is expected at any moment.
        self._sources: Sequence[LastArrival] = [LastArrival(now - period, now - period, 0)]
        self._intervals = deque([period] * INTERVALS, INTERVALS)
        self._lull: _Lull | None = None

    def sighted(self, sources: Sequence[LastArrival]) -> None:
        """`sources` has each key's newest request, and ends with the one that came last."""
        replaced = set(self._sources).difference(sources)
        if len(replaced) == 1 and len(sources) == len(self._sources):
            interval = sources[-1].arrived_at - replaced.pop().arrived_at
            self._intervals.append(min(interval, self._silence))
            self._lull = self._longest_lull()
        self._sources = sources

    def expected(self, now: float) -> Iterator[tuple[LastArrival, float]]:
        """Each source that has not stopped, and the earliest that its next request comes."""
        for source in self._sources:
            last, interval = source.arrived_at, self._period
            if self._lull and now >= last + self._lull.starts:
                interval = self._lull.ends
            if now < last + self._silence:
                yield source, max(now, last + interval - self._jitter)

    def next_lapse(self, now: float) -> float:
        """When one more request will be given up, unless it comes."""
        waits = (self._lull.starts, self._silence) if self._lull else (self._silence,)
        lapses = (source.arrived_at + wait for source in self._sources for wait in waits)
        return min((at for at in lapses if at > now), default=math.inf)

    def _longest_lull(self) -> _Lull | None:
        grace = GRACE_PERIODS * self._period + self._jitter
        intervals = sorted(self._intervals)
        if intervals[-HABIT] <= self._period + grace:
            return None
        late = [interval for interval in intervals[: 1 - HABIT] if interval > self._period]
        before, after = max(pairwise([self._period, *late]), key=lambda pair: pair[1] - pair[0])
        return _Lull(before + grace, after) if before + grace < after else None
