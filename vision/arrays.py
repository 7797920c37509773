"""Array type aliases, and operations on arrays whose rows are sorted into consecutive groups.

Such an array comes with `starts`: group g has the rows from `starts[g]` up to `starts[g + 1]`.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Indices = NDArray[np.intp]
Mask = NDArray[np.bool_]


def group_starts(sizes: Indices) -> Indices:
    """Returns the first row of each group, followed by the total number of rows."""
    return np.concatenate([np.zeros(1, np.intp), np.cumsum(sizes)])


def group_rows(starts: Indices, groups: Indices) -> Indices:
    """Returns the rows of the given groups, one group after another."""
    sizes = starts[groups + 1] - starts[groups]
    return np.arange(sizes.sum()) + np.repeat(starts[groups] - group_starts(sizes)[:-1], sizes)


def group_sums(group_of_row: Indices, values: NDArray[Any], group_count: int) -> Floats:
    """Sums the rows of (n, k) values by group, into a (group_count, k) array."""
    sums = [np.bincount(group_of_row, column, group_count) for column in values.T]
    return np.column_stack(sums).astype(float)
