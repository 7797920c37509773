"""A simulated inference server on one accelerator, which counts each model's finished calls."""

import heapq
import itertools
import math
import random
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Self

import trio

from slackwater.actors.ports.backend import Call, EndUnknownError, UncountedError
from slackwater.actors.terms.finished import Count
from slackwater.actors.terms.requests import Piece
from slackwater.actors.terms.settings import Milliseconds, Settings
from slackwater.errors import UsageError
from slackwater.sim.scenarios.faults import FaultInjector

Z_99 = 2.326347874  # the 99th percentile of the standard normal distribution
SLOW_READING_S = 0.15  # round trip of a counter reading under the `slow_counter` fault
# Invalid pairs of (finished calls, uptime), which the `bad_count` fault returns in turn.
_MALFORMED_COUNTS: tuple[tuple[Any, Any], ...] = (
    ("3", None),
    (None, None),
    (-1, None),
    (math.nan, None),
    (10**400, None),
    (0, "long"),
    (0, -60.0),
)


class Cost(Settings, frozen=True, kw_only=True):
    """The latency of a simulated model: a log-normal distribution, given by two percentiles.

    Latencies are clamped between half the median and three times the 99th percentile. A generative
    model takes this long for each token.
    """

    p50_ms: Milliseconds
    """The median latency."""
    p99_ms: Milliseconds
    """The 99th percentile of the latency."""

    def check(self) -> None:
        if self.p99_ms < self.p50_ms:
            raise UsageError("p99_ms: it is below p50_ms: swap them")

    def scaled(self, factor: float) -> Self:
        """Returns this cost with both percentiles multiplied by `factor`."""
        return type(self)(p50_ms=self.p50_ms * factor, p99_ms=self.p99_ms * factor)

    def draw_s(self, rng: random.Random) -> float:
        """Draws one latency, in seconds."""
        sigma = math.log(self.p99_ms / self.p50_ms) / Z_99
        drawn_ms = self.p50_ms * math.exp(sigma * rng.normalvariate())
        return min(max(drawn_ms, self.p50_ms / 2), 3 * self.p99_ms) / 1000


@dataclass(eq=False)
class Execution:
    """The record of one call on the server, with its start and end on the runtime's clock."""

    call: Call
    start: float
    end: float
    connection: trio.CancelScope = field(default_factory=trio.CancelScope)
    """Cancelled when a restart of the server breaks the caller's connection."""


class SimulatedBackend:
    """A backend with seeded latencies and a counter of finished calls, for use in virtual time.

    As on a real server, a call runs to its end even if its caller has left, and calls queue while
    all slots are busy.

    - `costs` gives the latency of each model, by name.
    - `clock` is the runtime's clock, such as `world.host.now`.
    - `seed` fixes the latencies that are drawn.
    - `slots` is the number of calls that run at once.
    - `faults` injects a scenario's faults; by default there are none.
    - `tells_uptime` says whether a counter reading includes the server's uptime.
    """

    def __init__(
        self,
        costs: Mapping[str, Cost],
        clock: Callable[[], float],
        *,
        seed: int = 0,
        slots: int = 1,
        faults: FaultInjector | None = None,
        tells_uptime: bool = True,
    ) -> None:
        self._costs = costs
        self._clock = clock
        self._rngs = {model: random.Random(f"{model} {seed}") for model in costs}
        self._faults = faults or FaultInjector([], seed, clock)
        self._tells_uptime = tells_uptime
        self._malformed_counts = itertools.cycle(_MALFORMED_COUNTS)
        self._slot_free_at = [0.0] * slots  # a heap of the times at which the slots become free
        self._up_at = -1.0  # when the server came up, or will come up after a restart
        self.detectable_restart_at = -math.inf
        """When the server last restarted, if the runtime can detect that from the reported uptime.

        Stays at -inf without `tells_uptime`.
        """
        self._uncounted: list[Execution] = []  # calls not yet added to `_finished`
        self._finished: Counter[str] = Counter()
        self.executions: list[Execution] = []
        """Every call that has reached the server, with its `start` and `end`."""

    def running(self) -> list[Execution]:
        """Returns the calls that have arrived and not yet ended, including queued ones."""
        now = self._clock()
        return [execution for execution in self._uncounted if execution.end > now]

    def restart(self, down_s: float) -> None:
        """Kills all calls and resets the counters. The server is then unavailable for `down_s`."""
        for execution in self.running():
            execution.end = self._clock()
            execution.start = min(execution.start, execution.end)
            execution.connection.cancel()
        self._uncounted, self._finished = [], Counter()
        self._up_at = self._clock() + down_s
        if self._tells_uptime:
            self.detectable_restart_at = self._clock()
        self._slot_free_at = [0.0] * len(self._slot_free_at)

    def count_foreign_calls(self, model: str, calls: int) -> None:
        """Raises a model's counter, as if another client had finished that many calls."""
        self._finished[model] += calls

    async def infer(self, call: Call) -> Any:
        """Returns the call's `Execution`, or for a generative call a text of one "x" per token."""
        maybe_fire = self._faults.maybe_fire
        if self._clock() < self._up_at or maybe_fire("rejection", call.model):
            raise UncountedError("the server is not available")
        if maybe_fire("lost_request", call.model):
            await trio.sleep_forever()
        execution = self._schedule(call)
        broken = maybe_fire("broken_call", call.model)
        with execution.connection:
            await self._sleep_until(
                (execution.start + execution.end) / 2 if broken else execution.end
            )
        if broken or execution.connection.cancel_called:
            raise EndUnknownError("the connection broke")
        if maybe_fire("lost_reply", call.model):
            await trio.sleep_forever()
        if maybe_fire("failure", call.model):
            raise RuntimeError("the model raised")
        return execution if call.max_tokens is None else Piece("x" * call.max_tokens)

    async def count(self, model: str) -> Count:
        """Reads how many calls to the model have finished since the server started."""
        # A slow reading is delayed on the way there and again on the way back.
        delay_s = SLOW_READING_S / 2 if self._faults.maybe_fire("slow_counter", model) else 0
        if delay_s:
            await trio.sleep(delay_s)
        if self._clock() < self._up_at:
            raise ConnectionRefusedError
        if self._faults.maybe_fire("bad_count", model):
            return Count(*next(self._malformed_counts))
        self._count_ended_calls()
        uptime_s = self._clock() - self._up_at if self._tells_uptime else None
        count = Count(self._finished[model], uptime_s)
        if delay_s:
            await trio.sleep(delay_s)
        return count

    def _count_ended_calls(self) -> None:
        now = self._clock()
        self._finished.update(each.call.model for each in self._uncounted if each.end <= now)
        self._uncounted = self.running()

    def _schedule(self, call: Call) -> Execution:
        self._count_ended_calls()  # keeps `_uncounted` short even if nobody reads the counter
        seconds = self._costs[call.model].draw_s(self._rngs[call.model]) * (call.max_tokens or 1)
        if slow := self._faults.maybe_fire("slow", call.model):
            seconds *= slow.factor or 1
        if hang := self._faults.maybe_fire("hang", call.model):
            # The call stalls until the fault ends. Faults are timed on trio's clock.
            seconds += hang.ends_at - trio.current_time()
        start = max(self._clock(), self._slot_free_at[0])
        execution = Execution(call, start, start + seconds)
        heapq.heapreplace(self._slot_free_at, execution.end)
        self._uncounted.append(execution)
        self.executions.append(execution)
        return execution

    async def _sleep_until(self, at: float) -> None:
        # Rounding can end a sleep just short of its time.
        while (remaining_s := at - self._clock()) > 0:
            await trio.sleep(remaining_s)


class BackendWithoutCounter:
    """Wraps a backend and hides its `count` method, so that the runtime reads no counter."""

    def __init__(self, backend: SimulatedBackend) -> None:
        self.infer = backend.infer
