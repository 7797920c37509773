"""Polls one model's counter, and pauses the model's calls when a proof needs that.

Under steady load some call is always running, so the counter never reaches its target. The poller
therefore makes the model quiet from time to time: it holds back new calls, lets the running ones
end, and reads the counter. The very first call waits in the same way for a baseline, since a call
that ends unseen before the baseline can never be proved over.
"""

import math
from collections.abc import Iterator

from slackwater.actors.messages import Message
from slackwater.actors.messages.streams import HoldModel, ReadCounter
from slackwater.actors.reconciliation.ledger import Ledger
from slackwater.actors.terms.finished import COUNT_DEADLINE_S

READ_PERIOD_S = 0.25
CONFIRM_AFTER_S = 0.002  # between two readings; long enough for a counter that lags its reply
QUICK_READING_S = 0.015  # how long calls wait for a reading while no slot is quarantined
READINGS_PER_QUIET = 2  # a baseline needs two that agree
MAX_QUIET_PERIOD_S = 2.0  # the pauses idle the other slots, and a hung call may last long


class CounterPoller:
    def __init__(self, model: str, ledger: Ledger) -> None:
        self._model = model
        self.ledger = ledger
        self._asked_at: float | None = None
        """When the pending reading was requested, if there is one."""
        self._read_at = -math.inf
        """When the next reading is due."""
        self._quiet_at = -math.inf
        """The earliest time at which calls may be held back again."""
        self._quiet_period_s = READ_PERIOD_S
        """The time between two pauses, which doubles with each."""
        self._quiet_readings_left = 0
        self._holding = False

    def quarantined(self, now: float) -> None:
        self._read_at = min(self._read_at, now)

    def declared_idle(self, now: float) -> None:
        """Makes the next call wait for a new baseline, as the first one did."""
        self._quiet_readings_left, self._read_at = READINGS_PER_QUIET, now
        self._quiet_period_s = READ_PERIOD_S

    def answered(self, now: float, *, reached: bool) -> None:
        self._asked_at = None
        if self._quiet_readings_left and (self.ledger.was_quiet or not reached):
            self._quiet_readings_left -= 1
            if not (self._quiet_readings_left and reached):
                self._end_quiet(now)
        if not reached:
            self._quiet_at = math.inf
        elif self._quiet_at == math.inf:
            self._quiet_at, self._quiet_period_s = now, READ_PERIOD_S
        self._read_at = now + (CONFIRM_AFTER_S if self._quiet_readings_left else READ_PERIOD_S)

    def settle(self, now: float) -> Iterator[Message]:
        proof = self.ledger.proof
        if proof and not self.ledger.held:
            self._quiet_readings_left = 0
            if now >= proof.taken_at + MAX_QUIET_PERIOD_S:
                self._quiet_period_s = READ_PERIOD_S
        elif now >= self._hold_deadline():
            self._end_quiet(now)
        elif not self._quiet_readings_left and self._asked_at is None and now >= self._quiet_at:
            self._quiet_readings_left, self._read_at = READINGS_PER_QUIET, now
        if self._holding != bool(self._quiet_readings_left):
            self._holding = not self._holding
            yield HoldModel(self._model, self._holding)
        if now >= self._next_reading_at():
            self._asked_at = now
            self.ledger.ask(now)
            yield ReadCounter(self._model)

    def wake_at(self) -> float:
        return min(self._next_reading_at(), self._hold_deadline())

    def _next_reading_at(self) -> float:
        """At most one reading is in flight, so that readings cannot overtake each other."""
        draining = self._holding and self.ledger.in_flight
        return math.inf if self._asked_at is not None or draining else self._read_at

    def _hold_deadline(self) -> float:
        """Returns when held calls are released even though the reading has not arrived."""
        if self._asked_at is None or not self._quiet_readings_left:
            return math.inf
        # With no slot to win back, a baseline that keeps getting lost is not worth a long pause.
        is_retry = self._quiet_period_s > READ_PERIOD_S and not self.ledger.held
        return self._asked_at + (QUICK_READING_S if is_retry else COUNT_DEADLINE_S)

    def _end_quiet(self, now: float) -> None:
        self._quiet_readings_left, self._quiet_at = 0, now + self._quiet_period_s
        self._quiet_period_s = min(2 * self._quiet_period_s, MAX_QUIET_PERIOD_S)
