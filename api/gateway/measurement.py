"""Times a series of calls, and decides whether the series is good enough for a profile."""

import math
import time
from collections.abc import Awaitable, Callable, Iterator
from dataclasses import dataclass, field

import anyio

from slackwater.actors.ports.backend import EndUnknownError

WARM_UPS = 20
MIN_USABLE = 100  # fewer samples cannot give a 99th percentile
MAX_FAILED_SHARE = 0.05
MIN_CLOCK_TICKS = 100  # the median call must last this many ticks of the clock


@dataclass(frozen=True, kw_only=True)
class MeasurementPlan:
    """How often and when to call a model. A release is a moment at which a call is due."""

    releases: int
    period_s: float | None
    """The time between releases. With None, each call starts when the previous one has ended."""
    timeout_s: float


@dataclass
class LatencySeries:
    """A measurement's result. Each release is timed, failed or skipped, unless it is aborted."""

    durations_s: list[float] = field(default_factory=list)
    failures: int = 0
    overruns: int = 0
    """Calls that were still running at the next release."""
    skipped: int = 0
    """Releases that passed during an overrun."""
    last_error: str = ""
    aborted: bool = False
    """Whether the series stopped early, at a call that may still be running."""
    device_changed: bool = False

    def quantile_ms(self, percent: int) -> float:
        """Returns a percentile of the durations, by the nearest-rank method."""
        rank = math.ceil(len(self.durations_s) * percent / 100)
        return round(1000 * sorted(self.durations_s)[rank - 1], 3)

    def flaws(self) -> Iterator[str]:
        """Yields each reason why the series cannot serve as a profile."""
        usable = len(self.durations_s)
        if self.aborted:
            yield f"a call broke off, and may still be running ({self.last_error})"
            return
        if self.failures > MAX_FAILED_SHARE * (usable + self.failures):
            yield f"{self.failures} of {usable + self.failures} calls failed ({self.last_error})"
        elif usable < MIN_USABLE:
            fix = "lengthen --periodic-us" if self.skipped else "raise --runs"
            yield f"only {usable} values are usable, of the {MIN_USABLE} needed: {fix}"
        if self.device_changed:
            yield "the device's state changed meanwhile: let it settle, or lock its clocks"
        tick_ms = 1000 * time.get_clock_info("monotonic").resolution
        if usable and self.quantile_ms(50) < MIN_CLOCK_TICKS * tick_ms:
            yield f"the clock's tick of {tick_ms:g} ms is too coarse for this model"


async def measure(
    call: Callable[[], Awaitable[object]],
    plan: MeasurementPlan,
    device_state: Callable[[], Awaitable[object]],
) -> LatencySeries:
    """Warms up, then times the plan's releases.

    The warm-up uses the same period, so that the device settles into its state under this load.
    """
    warm_up = await _run_series(call, plan, WARM_UPS)
    if warm_up.aborted:
        return LatencySeries(failures=1, last_error=warm_up.last_error, aborted=True)
    before = await device_state()
    series = await _run_series(call, plan, plan.releases)
    series.device_changed = await device_state() != before
    return series


async def _run_series(
    call: Callable[[], Awaitable[object]], plan: MeasurementPlan, releases: int
) -> LatencySeries:
    series, origin, release = LatencySeries(), anyio.current_time(), 0
    while release < releases and not series.aborted:
        if plan.period_s:
            # Count from the origin, not from the last call, so that delays do not accumulate.
            await anyio.sleep_until(origin + release * plan.period_s)
        await time_call(call, plan.timeout_s, series)
        release += 1
        if plan.period_s:
            upcoming = math.ceil((anyio.current_time() - origin) / plan.period_s)
            if upcoming > release:
                series.overruns += 1
                series.skipped += min(upcoming, releases) - release
                release = upcoming
    return series


async def time_call(
    call: Callable[[], Awaitable[object]], timeout_s: float, series: LatencySeries
) -> None:
    """Makes one call, and records its duration or its failure in `series`."""
    started_at = anyio.current_time()
    try:
        with anyio.fail_after(timeout_s):
            await call()
    except Exception as error:
        series.failures += 1
        series.last_error = str(error) or "no answer within call_timeout_ms"
        # The next call would be timed while it waits behind this one.
        series.aborted = isinstance(error, EndUnknownError | TimeoutError)
    else:
        series.durations_s.append(anyio.current_time() - started_at)
