"""Exact nearest neighbours on the processor."""

import numpy as np
from numpy.typing import NDArray

from slackwater.kinds.matching.neighbours import INDEX_BITS, NO_DISTANCE, Neighbours


def search(queries: NDArray[np.uint8], targets: NDArray[np.uint8]) -> Neighbours:
    if queries.shape[1] == 32:
        queries, targets = np.unpackbits(queries, axis=1), np.unpackbits(targets, axis=1)
    a, b = queries.astype(np.float32), targets.astype(np.float32)
    distances = np.full((len(a) + 1, len(b) + 2), NO_DISTANCE, np.uint16)
    distances[:-1, :-2] = (a * a).sum(1)[:, None] + (b * b).sum(1) - 2 * a @ b.T
    backward = distances.min(0).astype(np.uint32) << INDEX_BITS | distances.argmin(0).astype("u4")
    nearest, distance = distances.argmin(1).astype(np.uint16), distances.min(1)
    distances[np.arange(len(distances)), nearest] = NO_DISTANCE
    return Neighbours(nearest[:-1], distance[:-1], distances.min(1)[:-1], backward[:-2])
