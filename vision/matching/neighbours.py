"""The result of a nearest-neighbour search, and its ratio test and cross-check.

Queries are one photo's descriptors, and targets the other's.
"""

from dataclasses import dataclass
from fractions import Fraction
from typing import Self

import numpy as np
from numpy.typing import NDArray

INDEX_BITS = 16
# Above every real distance. SIFT descriptors have no negative values and squared norms of at most
# 32,767 (`MAX_SIFT_SQUARED_NORM`), so the squared distance between two is at most 65,534.
NO_DISTANCE = 0xFFFF
NO_NEIGHBOUR = 0xFFFF_FFFF
# The ratio test uses a fraction, such as 4/5 for 0.8. This bound keeps its products within 64 bits.
MAX_RATIO_DENOMINATOR = 10**6

Keys = NDArray[np.uint32]
"""Neighbours packed as `distance << INDEX_BITS | index`, or NO_KEY for none."""


@dataclass(frozen=True)
class Neighbours:
    """The exact nearest neighbours between n queries and m targets. Ties go to the lowest index.

    Distances are Hamming distances for ORB, and squared Euclidean ones for SIFT.
    """

    nearest: NDArray[np.uint16]
    """(n,) each query's nearest target. Without targets, this and the distance are 0xFFFF."""
    distance: NDArray[np.uint16]
    """(n,) the distance to the nearest target."""
    runner_up: NDArray[np.uint16]
    """(n,) the distance to the second nearest target, or NO_DISTANCE if there is none."""
    backward: Keys
    """(m,) each target's nearest query, as `distance << INDEX_BITS | query`.

    In this form a plain minimum merges the searches of several blocks of queries.
    """

    @classmethod
    def from_keys(cls, nearest: Keys, second_nearest: Keys, backward: Keys) -> Self:
        """Unpacks neighbours that are each given as `distance << INDEX_BITS | index`, or NO_KEY."""
        fields = nearest, nearest >> INDEX_BITS, second_nearest >> INDEX_BITS
        index, distance, runner_up = (field.astype(np.uint16) for field in fields)
        return cls(index, distance, runner_up, backward)


def mutual_matches(found: Neighbours, ratio: float, *, squared: bool) -> NDArray[np.uint16]:
    """Gives the (k, 2) indices of mutually nearest queries and targets, ordered by query.

    The nearest target must be closer than `ratio` times the second nearest (Lowe 2004), so a lone
    target matches nothing. `squared` says that the distances are squares.
    """
    limit = Fraction(ratio).limit_denominator(MAX_RATIO_DENOMINATOR) ** (2 if squared else 1)
    distance, runner_up = found.distance.astype(np.int64), found.runner_up.astype(np.int64)
    distinct = distance * limit.denominator < runner_up * limit.numerator
    queries = np.flatnonzero(distinct & (runner_up != NO_DISTANCE)).astype(np.uint16)
    targets = found.nearest[queries]
    mutual = found.backward[targets].astype(np.uint16) == queries
    return np.column_stack((queries[mutual], targets[mutual]))
