"""How many sequences of a kind run at once, and how large their batches are, found by trial.

Nothing here is stored.
"""

import math
from typing import Literal, NamedTuple

from slackwater.actors.governor.batches import TARGET_SEQUENCE_S

OBSERVATIONS = 2  # of a step, on each side of a comparison; one is a sequence on each of its cores
MIN_GAIN = 1.05
# A slow start leaves cores idle, so only work that is this many times as long is put through one.
REPAYMENT = 30
MAX_BATCH_FACTOR = 8
RETRY_AFTER = 100  # observations: noise may have ended the last trial early


class Step(NamedTuple):
    cores: int
    batch_factor: int = 1


class Tuner:
    def __init__(self, cap: int) -> None:
        self._cap = cap
        self.step = self._kept = Step(cap)
        self.trial = 0
        """Changes with the step, so that a sequence from before is not taken for one of its own."""
        self._stage: Literal["too short", "cores", "batch", "settled"] = "too short"
        self._baseline = 0.0
        self._items = self._sequences = self._unsettled = 0
        self._seconds = 0.0

    def observe(self, items: int, seconds: float, *, left: int, uses_batch: bool) -> None:
        """Takes a sequence that ran beside a full step of others, and is now durable."""
        if self._stage == "too short":
            slow_start_s = (
                OBSERVATIONS * max(seconds, TARGET_SEQUENCE_S) * max(1, math.log2(self._cap))
            )
            if left * seconds / items / self._cap >= REPAYMENT * slow_start_s:
                self._stage = "cores"
                self._try(Step(1))
            return
        if self._unsettled:
            self._unsettled -= 1
            return
        self._items, self._seconds = self._items + items, self._seconds + seconds
        self._sequences += 1
        needed = RETRY_AFTER if self._stage == "settled" else OBSERVATIONS
        if self._sequences >= needed * self.step.cores and self._seconds:
            self._judge(self.step.cores * self._items / self._seconds, uses_batch)

    def describe(self) -> str:
        return {
            "too short": "at the cap, as it is too short to repay a slow start",
            "cores": "cores on trial",
            "batch": "batch on trial",
            "settled": "settled by trial",
        }[self._stage]

    def _judge(self, rate: float, uses_batch: bool) -> None:
        if self._stage == "settled":
            self._stage, self._baseline = "cores", 0.0
            self._try(self._kept)
            return
        gained = rate >= MIN_GAIN * self._baseline
        if gained:
            self._kept, self._baseline = self.step, rate
        cores, factor = self._kept
        if self._stage == "cores":
            if gained and cores < self._cap:
                self._try(Step(min(2 * cores, self._cap), factor))
                return
            self._stage, gained = "batch", True
        if uses_batch and gained and factor < MAX_BATCH_FACTOR:
            self._try(Step(cores, 2 * factor))
        else:
            self._stage = "settled"
            self._try(self._kept)

    def _try(self, step: Step) -> None:
        # The first round after a widening starts among fewer, which would flatter it.
        self._unsettled = step.cores if step.cores > self.step.cores else 0
        self.step, self.trial = step, self.trial + 1
        self._items = self._sequences = 0
        self._seconds = 0.0
