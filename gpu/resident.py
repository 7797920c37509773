"""Sets of rows kept on the device between submissions, in one buffer of a fixed size."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import wgpu  # type: ignore[import-untyped]
from numpy.typing import NDArray

from slackwater.gpu.checksum import RowSums

ALIGNMENT = 128  # the widest row, so every set starts at a whole row whatever came before it


class Rows(NamedTuple):
    name: str
    """Sets with one name must hold the same values: only the first is sent to the device."""
    values: NDArray[np.uint8]
    """(count, row_bytes), contiguous."""

    @property
    def row_bytes(self) -> int:
        return int(self.values.shape[1])

    @property
    def resident_bytes(self) -> int:
        """Never zero, so that the buffer also bounds the number of names."""
        return max(self.values.nbytes + -self.values.nbytes % ALIGNMENT, ALIGNMENT)


class Held(NamedTuple):
    first_row: int
    sums: RowSums
    """Taken from the host's values, so they expose an upload that never arrived."""


class ResidentRows:
    """Fills the buffer from its start, and starts over when it is full.

    Sending a set again costs far less than one search of it, so nothing cleverer would pay.
    """

    def __init__(self, device: wgpu.GPUDevice, size: int) -> None:
        usage = wgpu.BufferUsage.STORAGE | wgpu.BufferUsage.COPY_DST
        self.buffer = device.create_buffer(size=size, usage=usage)
        self._queue = device.queue
        self._held: dict[str, Held] = {}
        self._used = 0

    def hold(self, sets: Sequence[Rows]) -> list[Held]:
        """Where each set lies, until the next call. Together they must fit."""
        missing = {rows.name: rows.resident_bytes for rows in sets if rows.name not in self._held}
        if self._used + sum(missing.values()) > self.buffer.size:
            self.clear()
        for rows in sets:
            if rows.name not in self._held:
                if len(rows.values):
                    self._queue.write_buffer(self.buffer, self._used, rows.values)
                self._held[rows.name] = Held(self._used // rows.row_bytes, RowSums.of(rows.values))
                self._used += rows.resident_bytes
        return [self._held[rows.name] for rows in sets]

    def clear(self) -> None:
        self._held, self._used = {}, 0
