"""When one model's counter is read, and when its calls are held back so that it can tell.

The first call waits for a baseline, since one that ends unseen before it can never be proved over.
Under steady load some call is always running, and then the counter never meets its target.
"""

import math
from collections.abc import Iterator

from slackwater.actors.messages import Message
from slackwater.actors.messages.streams import HoldModel, ReadCounter
from slackwater.actors.reconciliation.ledger import Ledger
from slackwater.actors.terms.finished import COUNT_DEADLINE_S

READ_PERIOD_S = 0.25
CONFIRM_AFTER_S = 0.002  # long enough for a counter that trails its reply
QUICK_READING_S = 0.015
READINGS_PER_QUIET = 2  # a baseline needs two that agree
MAX_QUIET_PERIOD_S = 2.0  # quiet costs the other slots their work, and a hung call may last long


class Watch:
    def __init__(self, model: str, ledger: Ledger) -> None:
        self._model = model
        self.ledger = ledger
        self._asked_at: float | None = None
        self._read_at = self._quiet_at = -math.inf
        self._quiet_period_s = READ_PERIOD_S
        self._quiet_readings_left = 0
        self._holding = False

    def quarantined(self, now: float) -> None:
        self._read_at = min(self._read_at, now)

    def declared_idle(self, now: float) -> None:
        """The next call waits for the new baseline, as the first one did."""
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
        elif now >= self._lets_go_at():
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
        return min(self._next_reading_at(), self._lets_go_at())

    def _next_reading_at(self) -> float:
        """One reading is in flight at most, so they cannot overtake each other."""
        draining = self._holding and self.ledger.in_flight
        return math.inf if self._asked_at is not None or draining else self._read_at

    def _lets_go_at(self) -> float:
        if self._asked_at is None or not self._quiet_readings_left:
            return math.inf
        # A baseline that keeps getting lost, with no slot to win back, is not worth many frames.
        is_retry = self._quiet_period_s > READ_PERIOD_S and not self.ledger.held
        return self._asked_at + (QUICK_READING_S if is_retry else COUNT_DEADLINE_S)

    def _end_quiet(self, now: float) -> None:
        self._quiet_readings_left, self._quiet_at = 0, now + self._quiet_period_s
        self._quiet_period_s = min(2 * self._quiet_period_s, MAX_QUIET_PERIOD_S)
