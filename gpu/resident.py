"""Caches sets of descriptors in one fixed-size GPU buffer, so that searches can share an upload."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import wgpu  # type: ignore[import-untyped]
from numpy.typing import NDArray

from slackwater.gpu.checksum import RowChecksums

# The bytes of the widest descriptor (SIFT). The shader addresses the buffer by row, so each set
# must start at a multiple of its row size.
ALIGNMENT = 128


class Rows(NamedTuple):
    """A named set of descriptors, one in each row."""

    name: str
    """The cache key. Sets with the same name must hold the same values."""
    values: NDArray[np.uint8]
    """(count, row_bytes), contiguous."""

    @property
    def row_bytes(self) -> int:
        return int(self.values.shape[1])

    @property
    def resident_bytes(self) -> int:
        """The set's size in the buffer, rounded up to `ALIGNMENT`.

        An empty set takes space too, so that the number of cache entries is bounded.
        """
        return max(self.values.nbytes + -self.values.nbytes % ALIGNMENT, ALIGNMENT)


class Placement(NamedTuple):
    """Where a set of rows lies in the buffer."""

    first_row: int
    checksums: RowChecksums
    """Computed on the CPU. The shader's own checksum differs if the upload never arrived."""


class ResidentRows:
    """The sets that are resident in GPU memory: a bump allocator, cleared whenever it is full.

    Uploading a set again costs far less than searching it once, so smarter eviction would not pay.
    """

    def __init__(self, device: wgpu.GPUDevice, size: int) -> None:
        usage = wgpu.BufferUsage.STORAGE | wgpu.BufferUsage.COPY_DST
        self.buffer = device.create_buffer(size=size, usage=usage)
        self._queue = device.queue
        self._placements: dict[str, Placement] = {}
        self._used = 0

    def ensure_resident(self, row_sets: Sequence[Rows]) -> list[Placement]:
        """Uploads the sets that are missing, and returns every set's placement.

        The sets must fit in the buffer together. The placements are valid until the next call.
        """
        missing = {
            rows.name: rows.resident_bytes for rows in row_sets if rows.name not in self._placements
        }
        if self._used + sum(missing.values()) > self.buffer.size:
            self.clear()
        for rows in row_sets:
            if rows.name not in self._placements:
                if len(rows.values):
                    self._queue.write_buffer(self.buffer, self._used, rows.values)
                self._placements[rows.name] = Placement(
                    self._used // rows.row_bytes, RowChecksums.of(rows.values)
                )
                self._used += rows.resident_bytes
        return [self._placements[rows.name] for rows in row_sets]

    def clear(self) -> None:
        self._placements, self._used = {}, 0
