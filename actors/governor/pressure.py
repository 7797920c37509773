"""How many sequences the machine's memory can bear: back off at once, and recover by doubling."""

import math

from slackwater.actors.terms.capacity import HostReading
from slackwater.kinds.contract import MIB

READ_PERIOD_S = 0.5
LOW_WATER_BYTES = 256 * MIB  # below this, systems start to swap or to kill
MAX_STALL_PCT = 10.0
HEALTHY_READINGS = 3  # in a row, for each doubling


class Pressure:
    """One sequence is always allowed, since the pressure may be of its own making."""

    def __init__(self, cores: int) -> None:
        self._cores = self.limit = cores
        self._healthy = 0
        self._spare_bytes = math.inf
        self.read_at = -math.inf

    def read(self, reading: HostReading) -> None:
        self._spare_bytes = reading.free_bytes - LOW_WATER_BYTES
        if self._spare_bytes < 0 or reading.memory_stall_pct >= MAX_STALL_PCT:
            self.limit, self._healthy = 1, 0
            return
        self._healthy += 1
        if self._healthy % HEALTHY_READINGS == 0:
            self.limit = min(2 * self.limit, self._cores)

    def allows(self, running: int, memory_bytes: int) -> bool:
        return not running or (running < self.limit and memory_bytes <= self._spare_bytes)
