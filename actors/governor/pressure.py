"""Limits the number of concurrent sequences while the machine is short of memory."""

import math

from slackwater.actors.terms.capacity import HostReading
from slackwater.kinds.contract import MIB

LOW_WATER_BYTES = 256 * MIB  # with less free memory, systems start to swap or to kill processes
MAX_STALL_PCT = 10.0  # of recent time in which some process waited for memory (Linux's PSI)
HEALTHY_READINGS_PER_DOUBLING = 3  # consecutive readings without pressure that double the limit


class MemoryThrottle:
    """Backs off to one sequence at the first sign of memory pressure, and recovers by doubling."""

    def __init__(self, cores: int) -> None:
        self._cores = self._max_sequences = cores
        self._healthy_readings = 0
        self._spare_bytes = math.inf

    def on_reading(self, reading: HostReading) -> None:
        self._spare_bytes = reading.free_bytes - LOW_WATER_BYTES
        if self._spare_bytes < 0 or reading.memory_stall_pct >= MAX_STALL_PCT:
            self._max_sequences, self._healthy_readings = 1, 0
            return
        self._healthy_readings += 1
        if self._healthy_readings % HEALTHY_READINGS_PER_DOUBLING == 0:
            self._max_sequences = min(2 * self._max_sequences, self._cores)

    def allows(self, running: int, memory_bytes: int) -> bool:
        """Whether a sequence that needs `memory_bytes` may start beside `running` others."""
        # One sequence is always allowed. The runtime's own processes may be causing the pressure,
        # and then waiting would never end it.
        if not running:
            return True
        return running < self._max_sequences and memory_bytes <= self._spare_bytes
