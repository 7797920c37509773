"""When one model's counter is read, and when its calls are held back so that it can tell.

Under steady load some call is always running, and then the counter never meets its target.
"""

import math
from collections.abc import Iterator

from slackwater.actors.messages import Message
from slackwater.actors.messages.streams import HoldModel, ReadCounter
from slackwater.actors.reconciliation.ledger import Ledger

READ_PERIOD_S = 0.25
CONFIRM_AFTER_S = 0.002  # long enough for a counter that trails its reply
READINGS_PER_QUIET = 2  # a baseline needs two that agree
MAX_QUIET_PERIOD_S = 2.0  # quiet costs the other slots their work, and a hung call may last long


class Watch:
    def __init__(self, model: str, ledger: Ledger) -> None:
        self._model = model
        self.ledger = ledger
        self._reading = False
        self._read_at = self._quiet_at = -math.inf
        self._quiet_period_s = READ_PERIOD_S
        self._quiet_readings_left = 0
        self._holding = False

    def quarantined(self, now: float) -> None:
        self._read_at = min(self._read_at, now)

    def answered(self, now: float, *, reached: bool) -> None:
        self._reading = False
        if self._quiet_readings_left and (self.ledger.was_quiet or not reached):
            self._quiet_readings_left = self._quiet_readings_left - 1 if reached else 0
            if not self._quiet_readings_left:
                self._quiet_at = now + self._quiet_period_s
                if reached:
                    self._quiet_period_s = min(2 * self._quiet_period_s, MAX_QUIET_PERIOD_S)
        if not reached:
            self._quiet_at = math.inf
        elif self._quiet_at == math.inf:
            self._quiet_at, self._quiet_period_s = now, READ_PERIOD_S
        self._read_at = now + (CONFIRM_AFTER_S if self._quiet_readings_left else READ_PERIOD_S)

    def settle(self, now: float) -> Iterator[Message]:
        if self.ledger.proof and not self.ledger.held:
            self._quiet_readings_left, self._quiet_period_s = 0, READ_PERIOD_S
        elif not self._quiet_readings_left and not self._reading and now >= self._quiet_at:
            self._quiet_readings_left, self._read_at = READINGS_PER_QUIET, now
        if self._holding != bool(self._quiet_readings_left):
            self._holding = not self._holding
            yield HoldModel(self._model, self._holding)
        if now >= self.wake_at():
            self._reading = True
            self.ledger.ask(now)
            yield ReadCounter(self._model)

    def wake_at(self) -> float:
        """One reading is in flight at most, so they cannot overtake each other."""
        draining = self._holding and self.ledger.in_flight
        return math.inf if self._reading or draining else self._read_at
