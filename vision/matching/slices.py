"""Dividing a search into slices of about a millisecond, so that its caller can pause it."""

from collections.abc import Callable, Generator
from typing import TypeVar, cast

import numpy as np

from slackwater.vision.matching.neighbours import NO_NEIGHBOUR, Neighbours

T = TypeVar("T")
Sliced = Generator[None, None, T]
"""A computation that yields after each time slice, and returns its result."""

# The number of descriptors that are validated or repacked in one time slice. It is a multiple of
# the number of queries that any kernel handles at once.
ROWS_PER_SLICE = 2048


def finish(work: Sliced[T]) -> T:
    """Runs all time slices without a pause, and returns the result."""
    try:
        while True:
            next(work)
    except StopIteration as end:
        return cast(T, end.value)


def blocks(count: int, size: int = ROWS_PER_SLICE) -> list[slice]:
    """Divides `count` rows into consecutive blocks of at most `size`."""
    return [slice(start, min(start + size, count)) for start in range(0, count, size)]


def search_in_blocks(
    search: Callable[[slice], Neighbours], shape: tuple[int, int], comparisons: int, tile: int
) -> Sliced[Neighbours]:
    """Searches one block of queries in each time slice, and merges the results.

    `shape` counts the queries and the targets, which are the two photos' descriptors. A block
    takes about `comparisons` comparisons, and is a multiple of the `tile` queries that the kernel
    handles at once. `search` numbers its block's queries from zero.
    """
    queries, targets = shape
    forward = np.full((3, queries), 0xFFFF, np.uint16)
    backward = np.full(targets, NO_NEIGHBOUR, np.uint32)
    if targets:
        for block in blocks(queries, tile * max(comparisons // (tile * targets), 1)):
            found = search(block)
            forward[:, block] = found.nearest, found.distance, found.runner_up
            # Each entry is `distance << 16 | query`. Adding the block's start makes the query's
            # index global, and the minimum keeps the nearer query.
            np.minimum(backward, found.backward + np.uint32(block.start), out=backward)
            yield
    return Neighbours(forward[0], forward[1], forward[2], backward)
