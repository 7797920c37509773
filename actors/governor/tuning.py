"""Tunes a `Workload`'s concurrency and batch size by hill climbing on its measured throughput.

As in TCP's slow start, the concurrency starts at 1 and doubles while the throughput improves. The
batch size then doubles in the same way. The result is not stored: each runtime tunes afresh.
"""

import math
from typing import Literal, NamedTuple

from slackwater.actors.governor.batches import TARGET_SEQUENCE_S

# A trial measures one setting. A round is as many sequences as that setting runs at once.
ROUNDS_PER_TRIAL = 2
ROUNDS_UNTIL_RETUNING = 100  # the search is then repeated, since noise may have ended it early
MIN_SPEEDUP = 1.05  # over the best setting so far, for a new one to replace it
# A slow start leaves cores idle, so it is used only if the remaining work will take this many
# times as long as the slow start itself.
MIN_WORK_PER_SLOW_START = 30
MAX_BATCH_FACTOR = 8

Phase = Literal["untuned", "concurrency", "batch", "tuned"]

_DESCRIPTIONS: dict[Phase, str] = {
    "untuned": "at the cap (too little work to tune)",
    "concurrency": "tuning the concurrency",
    "batch": "tuning the batch size",
    "tuned": "tuned",
}


class TunerSetting(NamedTuple):
    concurrency: int
    """The most sequences that run at once."""
    batch_factor: int = 1
    """Multiplies the batch size that takes about `TARGET_SEQUENCE_S`."""


class Tuner:
    """Runs trials for one workload. A trial measures the throughput of one setting."""

    def __init__(self, max_concurrency: int) -> None:
        self._max_concurrency = max_concurrency
        # A workload runs at the cap, `max_concurrency`, until it proves long enough to tune.
        self.setting = self._best_setting = TunerSetting(max_concurrency)
        self.trial = 0
        """Counts the trials, so that a sequence that started in an earlier one can be ignored."""
        self._phase: Phase = "untuned"
        self._best_throughput = 0.0
        self._warm_up_sequences = 0
        self._items = self._sequences = 0
        self._seconds = 0.0

    def observe(self, items: int, seconds: float, *, items_left: int, uses_batch: bool) -> None:
        """Records a sequence that ran at the setting's full concurrency, and is now committed.

        `uses_batch` is from the job's estimate: whether larger batches may be faster per item.
        """
        if self._phase == "untuned":
            if self._is_worth_tuning(items, seconds, items_left):
                self._start_trial("concurrency", TunerSetting(1))
            return
        if self._warm_up_sequences:
            self._warm_up_sequences -= 1
            return
        self._items += items
        self._seconds += seconds
        self._sequences += 1
        rounds = ROUNDS_UNTIL_RETUNING if self._phase == "tuned" else ROUNDS_PER_TRIAL
        if self._sequences >= rounds * self.setting.concurrency and self._seconds:
            self._end_trial(self.setting.concurrency * self._items / self._seconds, uses_batch)

    def describe(self) -> str:
        return _DESCRIPTIONS[self._phase]

    def _is_worth_tuning(self, items: int, seconds: float, items_left: int) -> bool:
        doublings = max(1, math.log2(self._max_concurrency))
        slow_start_s = ROUNDS_PER_TRIAL * max(seconds, TARGET_SEQUENCE_S) * doublings
        remaining_s = items_left * seconds / items / self._max_concurrency
        return remaining_s >= MIN_WORK_PER_SLOW_START * slow_start_s

    def _end_trial(self, throughput: float, uses_batch: bool) -> None:
        if self._phase == "tuned":
            self._best_throughput = 0.0
            self._start_trial("concurrency", self._best_setting)
            return
        improved = throughput >= MIN_SPEEDUP * self._best_throughput
        if improved:
            self._best_setting, self._best_throughput = self.setting, throughput
        concurrency, batch_factor = self._best_setting
        can_double_batch = uses_batch and batch_factor < MAX_BATCH_FACTOR
        if self._phase == "concurrency" and improved and concurrency < self._max_concurrency:
            doubled = min(2 * concurrency, self._max_concurrency)
            self._start_trial("concurrency", TunerSetting(doubled, batch_factor))
        elif can_double_batch and (self._phase == "concurrency" or improved):
            self._start_trial("batch", TunerSetting(concurrency, 2 * batch_factor))
        else:
            self._start_trial("tuned", self._best_setting)

    def _start_trial(self, phase: Phase, setting: TunerSetting) -> None:
        # The first round at a higher concurrency starts with less contention, and looks too fast.
        is_higher = setting.concurrency > self.setting.concurrency
        self._warm_up_sequences = setting.concurrency if is_higher else 0
        self._phase, self.setting = phase, setting
        self.trial += 1
        self._items = self._sequences = 0
        self._seconds = 0.0
