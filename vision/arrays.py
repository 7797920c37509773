"""The array types of the mapper, and ranges of rows in arrays that are grouped by `starts`."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Indices = NDArray[np.intp]
Mask = NDArray[np.bool_]


def starts_of(counts: Indices) -> Indices:
    return np.concatenate([np.zeros(1, np.intp), np.cumsum(counts)])


def rows_of(starts: Indices, groups: Indices) -> Indices:
    """The rows of these groups, one group after another."""
    counts = starts[groups + 1] - starts[groups]
    return np.arange(counts.sum()) + np.repeat(starts[groups] - starts_of(counts)[:-1], counts)


def sums_by(groups: Indices, values: NDArray[Any], count: int) -> Floats:
    """(count, k), from (n, k) values."""
    return np.column_stack([np.bincount(groups, column, count) for column in values.T]).astype(
        float
    )
