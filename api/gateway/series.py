"""The one measuring loop, and what makes its series good enough to be a profile."""

import math
import time
from collections.abc import Awaitable, Callable, Iterator
from dataclasses import dataclass, field

import anyio

from slackwater.actors.ports.backend import EndUnknownError

WARM_UPS = 20
MIN_USABLE = 100  # with fewer, no value stands for the 99th percentile
MAX_FAILED_SHARE = 0.05
MIN_CLOCK_TICKS = 100  # in a median call


@dataclass(frozen=True, kw_only=True)
class Plan:
    releases: int
    period_s: float | None
    """Without one, each call is released when the last has ended."""
    timeout_s: float


@dataclass
class Series:
    """Every release is a duration, a failure or skipped, unless the series broke off."""

    durations_s: list[float] = field(default_factory=list)
    failures: int = 0
    overruns: int = 0
    """Calls that were still running at the next release."""
    skipped: int = 0
    last_error: str = ""
    broke_off: bool = False
    device_changed: bool = False

    def quantile_ms(self, percent: int) -> float:
        """By nearest rank."""
        rank = math.ceil(len(self.durations_s) * percent / 100)
        return round(1000 * sorted(self.durations_s)[rank - 1], 3)

    def flaws(self) -> Iterator[str]:
        """It qualifies if there are none."""
        usable = len(self.durations_s)
        if self.broke_off:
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
    call: Callable[[], Awaitable[object]], plan: Plan, device_state: Callable[[], Awaitable[object]]
) -> Series:
    """Warms up on the same grid, so that the device is in the state that this load puts it in."""
    warm_up = await _run(call, plan, WARM_UPS)
    if warm_up.broke_off:
        return Series(failures=1, last_error=warm_up.last_error, broke_off=True)
    before = await device_state()
    series = await _run(call, plan, plan.releases)
    series.device_changed = await device_state() != before
    return series


async def _run(call: Callable[[], Awaitable[object]], plan: Plan, releases: int) -> Series:
    series, origin, release = Series(), anyio.current_time(), 0
    while release < releases and not series.broke_off:
        if plan.period_s:
            # From the origin, and not from the last call, so that no delay moves the grid.
            await anyio.sleep_until(origin + release * plan.period_s)
        await book(call, plan.timeout_s, series)
        release += 1
        if plan.period_s:
            upcoming = math.ceil((anyio.current_time() - origin) / plan.period_s)
            if upcoming > release:
                series.overruns += 1
                series.skipped += min(upcoming, releases) - release
                release = upcoming
    return series


async def book(call: Callable[[], Awaitable[object]], timeout_s: float, series: Series) -> None:
    started_at = anyio.current_time()
    try:
        with anyio.fail_after(timeout_s):
            await call()
    except Exception as error:
        series.failures += 1
        series.last_error = str(error) or "no answer within call_timeout_ms"
        # The next call would be timed while it waits behind this one.
        series.broke_off = isinstance(error, EndUnknownError | TimeoutError)
    else:
        series.durations_s.append(anyio.current_time() - started_at)
