"""A stand-in for an inference server on one accelerator, with a counter for each model."""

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
from slackwater.sim.scenarios.faults import Faults

Z_99 = 2.326347874  # the 99th percentile of the standard normal distribution
SLOW_READING_S = 0.15
_BAD_COUNTS: tuple[tuple[Any, Any], ...] = (
    ("3", None),
    (None, None),
    (-1, None),
    (math.nan, None),
    (10**400, None),
    (0, "long"),
    (0, -60.0),
)


class Cost(Settings, frozen=True, kw_only=True):
    """A log-normal runtime, cut off at half its median and at three times its 99th percentile.

    For a generative model it is that of one token.
    """

    p50_ms: Milliseconds
    p99_ms: Milliseconds

    def check(self) -> None:
        if self.p99_ms < self.p50_ms:
            raise UsageError("p99_ms: it is below p50_ms: swap them")

    def scaled(self, factor: float) -> Self:
        return type(self)(p50_ms=self.p50_ms * factor, p99_ms=self.p99_ms * factor)

    def draw_s(self, rng: random.Random) -> float:
        sigma = math.log(self.p99_ms / self.p50_ms) / Z_99
        drawn_ms = self.p50_ms * math.exp(sigma * rng.normalvariate())
        return min(max(drawn_ms, self.p50_ms / 2), 3 * self.p99_ms) / 1000


@dataclass(eq=False)
class Execution:
    call: Call
    start: float
    end: float
    connection: trio.CancelScope = field(default_factory=trio.CancelScope)


class SimulatedBackend:
    """It answers with the call's `Execution`, or with one-byte tokens if asked for text.

    A call runs to its end whatever becomes of its caller. Calls beyond its slots wait their turn.
    """

    def __init__(
        self,
        costs: Mapping[str, Cost],
        clock: Callable[[], float],
        *,
        seed: int = 0,
        slots: int = 1,
        faults: Faults | None = None,
        tells_uptime: bool = True,
    ) -> None:
        self._costs = costs
        self._clock = clock
        self._rngs = {model: random.Random(f"{model} {seed}") for model in costs}
        self._faults = faults or Faults([], seed, clock)
        self._tells_uptime = tells_uptime
        self._bad_counts = itertools.cycle(_BAD_COUNTS)
        self._free_at = [0.0] * slots
        self._up_at = -1.0
        self.known_restart_at = -math.inf
        """That of the last restart, if the counter tells its uptime."""
        self._running: list[Execution] = []
        self._finished: Counter[str] = Counter()
        self.executions: list[Execution] = []

    def running(self) -> list[Execution]:
        """The calls that have arrived and not ended."""
        now = self._clock()
        self._finished.update(e.call.model for e in self._running if e.end <= now)
        self._running = [execution for execution in self._running if execution.end > now]
        return self._running

    def restart(self, down_s: float) -> None:
        for execution in self.running():
            execution.end = self._clock()
            execution.start = min(execution.start, execution.end)
            execution.connection.cancel()
        self._running, self._finished = [], Counter()
        self._up_at = self._clock() + down_s
        if self._tells_uptime:
            self.known_restart_at = self._clock()
        self._free_at = [0.0] * len(self._free_at)

    def count_foreign_calls(self, model: str, calls: int) -> None:
        self._finished[model] += calls

    async def infer(self, call: Call) -> Any:
        strikes = self._faults.strikes
        if self._clock() < self._up_at or strikes("rejection", call.model):
            raise UncountedError("the server is not available")
        if strikes("lost_request", call.model):
            await trio.sleep_forever()
        execution = self._begin(call)
        broken = strikes("broken_call", call.model)
        with execution.connection:
            await self._until((execution.start + execution.end) / 2 if broken else execution.end)
        if broken or execution.connection.cancel_called:
            raise EndUnknownError("the connection broke")
        if strikes("lost_reply", call.model):
            await trio.sleep_forever()
        if strikes("failure", call.model):
            raise RuntimeError("the model raised")
        return execution if call.max_tokens is None else Piece("x" * call.max_tokens)

    async def count(self, model: str) -> Count:
        delay_s = SLOW_READING_S / 2 if self._faults.strikes("slow_counter", model) else 0
        if delay_s:
            await trio.sleep(delay_s)
        if self._clock() < self._up_at:
            raise ConnectionRefusedError
        if self._faults.strikes("bad_count", model):
            return Count(*next(self._bad_counts))
        self.running()
        uptime_s = self._clock() - self._up_at if self._tells_uptime else None
        count = Count(self._finished[model], uptime_s)
        if delay_s:
            await trio.sleep(delay_s)
        return count

    def _begin(self, call: Call) -> Execution:
        seconds = self._costs[call.model].draw_s(self._rngs[call.model]) * (call.max_tokens or 1)
        if slow := self._faults.strikes("slow", call.model):
            seconds *= slow.factor or 1
        if hang := self._faults.strikes("hang", call.model):
            seconds += hang.ends_at - trio.current_time()
        start = max(self._clock(), self._free_at[0])
        execution = Execution(call, start, start + seconds)
        heapq.heapreplace(self._free_at, execution.end)
        self._running.append(execution)
        self.executions.append(execution)
        return execution

    async def _until(self, at: float) -> None:
        # Rounding can end a sleep just short of its time.
        while (left := at - self._clock()) > 0:
            await trio.sleep(left)


class WithoutCounter:
    def __init__(self, backend: SimulatedBackend) -> None:
        self.infer = backend.infer
