"""One photo's descriptors, checked against the limits that keep CPU and GPU searches exact."""

from typing import Self

import numpy as np
from numpy.typing import NDArray

from slackwater.errors import DataError
from slackwater.vision.features.methods import (
    MAX_FEATURES,
    MAX_SIFT_SQUARED_NORM,
    MAX_SIFT_VALUE,
    ORB_BYTES,
    SIFT_BYTES,
)
from slackwater.vision.matching.slices import Sliced, blocks, finish


class Descriptors:
    """A checked copy of (n, 32) uint8 for ORB, or (n, 128) for SIFT. Errors cite `name`."""

    def __init__(self, values: NDArray[np.uint8], name: str = "descriptors") -> None:
        finish(self._check_and_copy(values, name))

    @classmethod
    def in_slices(cls, values: NDArray[np.uint8], name: str) -> Sliced[Self]:
        """Like the constructor, but yields about every millisecond, so the caller can pause."""
        descriptors = cls.__new__(cls)
        yield from descriptors._check_and_copy(values, name)
        return descriptors

    def _check_and_copy(self, values: NDArray[np.uint8], name: str) -> Sliced[None]:
        if values.dtype != np.uint8 or values.shape[1:] not in ((ORB_BYTES,), (SIFT_BYTES,)):
            raise DataError(
                f"{name}: {values.dtype} of shape {values.shape} cannot be matched; "
                f"give uint8 rows of {ORB_BYTES} (ORB) or {SIFT_BYTES} (SIFT)"
            )
        if len(values) > MAX_FEATURES:
            raise DataError(f"{name}: {len(values)} features; keep at most {MAX_FEATURES}")
        self.name = name
        # A copy, since keeping a memory-mapped array would keep its file open.
        self.values = values.copy()
        self.hamming = values.shape[1] == ORB_BYTES
        self.squared_norms = np.zeros(len(values), np.uint16)
        if self.hamming:
            return
        for block in blocks(len(values)):
            yield
            self.squared_norms[block] = self._checked_norms(self.values[block])

    def __len__(self) -> int:
        return len(self.values)

    def require_same_method(self, other: "Descriptors") -> None:
        if self.hamming != other.hamming:
            raise DataError(
                f"{self.name} and {other.name}: ORB cannot be matched with SIFT; "
                "extract both with the same method"
            )

    def _checked_norms(self, block: NDArray[np.uint8]) -> NDArray[np.uint16]:
        # Sums of 128 squared bytes stay under 2**24, where float32 is exact in any order.
        values = block.astype(np.float32)
        norms: NDArray[np.float32] = np.einsum("ij,ij->i", values, values)
        largest, longest = block.max(), int(norms.max())
        if largest > MAX_SIFT_VALUE or longest > MAX_SIFT_SQUARED_NORM:
            raise DataError(
                f"{self.name}: SIFT values reach {largest} and squared norms {longest}; "
                f"scale them to at most {MAX_SIFT_VALUE} and {MAX_SIFT_SQUARED_NORM}"
            )
        return norms.astype(np.uint16)
