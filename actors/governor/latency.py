"""How long one variant's calls take, learned from the last ones."""

import bisect
import math
from collections import deque

WINDOW = 64
ENOUGH = 16  # with fewer samples, a 95th percentile is only their maximum
FEW = 5
TAIL_MARGIN = 1.15  # from the 95th percentile to about the 99th
UNKNOWN_TAIL = 1.5  # from the median to the 99th percentile, until that can be seen
PRIOR_WEIGHT = 3  # samples that it takes to outvote a profile: first calls are often slow


class LatencyEstimator:
    """`typical` is the median; `safe` is rarely exceeded. Both are 0 while nothing is known."""

    def __init__(self, typical: float = 0.0, safe: float = 0.0) -> None:
        self.typical, self.safe = typical, safe
        self._tail = safe / typical if typical else UNKNOWN_TAIL
        self._prior = [typical] * PRIOR_WEIGHT if typical else []
        self._recent: deque[float] = deque()
        self._sorted: list[float] = []
        self._fastest = self._best_typical = typical or math.inf
        self._observed = 0
        self._observed_at = -math.inf

    @property
    def likely(self) -> float:
        """About nine calls in ten end within it."""
        return (self.typical + self.safe) / 2

    @property
    def established(self) -> bool:
        return len(self._recent) >= ENOUGH

    @property
    def confirmed(self) -> bool:
        """Certain enough to drop work for: seen lately, and not only on first calls."""
        return bool(self._recent) and self._past_warm_up

    @property
    def _past_warm_up(self) -> bool:
        return bool(self._prior) or self._observed >= PRIOR_WEIGHT

    def observe(self, duration: float, now: float) -> None:
        self._observed_at = now
        self._observed += 1
        self._fastest = min(self._fastest, duration)
        self._recent.append(duration)
        bisect.insort(self._sorted, duration)
        if len(self._recent) > WINDOW:
            del self._sorted[bisect.bisect_left(self._sorted, self._recent.popleft())]
        if self.established:
            self.typical = self._sorted[len(self._sorted) // 2]
            self.safe = self._sorted[len(self._sorted) * 95 // 100] * TAIL_MARGIN
        else:
            few = sorted(self._sorted + self._prior)
            self._assume(few[(len(few) - 1) // 2])
        if self._observed >= PRIOR_WEIGHT and self.typical not in self._prior:
            self._best_typical = min(self._best_typical, self.typical)

    def doubt(self, unused_since: float, *, boldly: bool = False) -> bool:
        """Hopes for its best median so far, since what never runs is never measured again."""
        if not self._recent or self._observed_at > unused_since:
            return False
        self._recent.clear()
        self._sorted.clear()
        # One quick call may have been a fluke, and is believed only early on or after a long wait.
        hope = self._fastest if boldly or self._observed < FEW else self._best_typical
        hope = hope if self._past_warm_up and hope < math.inf else 0.0
        # A first call after a pause is often slow, so it takes two to end a founded hope.
        self._prior = [hope] if hope and hope >= self._best_typical else []
        self._assume(hope)
        return True

    def _assume(self, typical: float) -> None:
        self.typical, self.safe = typical, typical * self._tail
