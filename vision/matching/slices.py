"""Work in slices of about a millisecond, between which a gap in the streams may end."""

from collections.abc import Callable, Generator
from typing import TypeVar, cast

import numpy as np

from slackwater.kinds.contract import Pause
from slackwater.vision.matching.neighbours import NO_KEY, Neighbours

T = TypeVar("T")
Sliced = Generator[type[Pause], None, T]
"""Pauses after each slice, and returns its result."""

ROWS_PER_SLICE = 2048  # descriptors checked or arranged; a whole number of any kernel's tiles


def finish(work: Sliced[T]) -> T:
    """Runs through every pause."""
    try:
        while True:
            next(work)
    except StopIteration as end:
        return cast(T, end.value)


def blocks(count: int, size: int = ROWS_PER_SLICE) -> list[slice]:
    return [slice(start, min(start + size, count)) for start in range(0, count, size)]


def search_in_blocks(
    search: Callable[[slice], Neighbours], shape: tuple[int, int], comparisons: int, tile: int
) -> Sliced[Neighbours]:
    """Joins searches of whole tiles of queries, each of about this many comparisons.

    `shape` counts the queries and the targets. `search` numbers its block's queries from zero.
    """
    queries, targets = shape
    forward = np.full((3, queries), 0xFFFF, np.uint16)
    backward = np.full(targets, NO_KEY, np.uint32)
    if targets:
        for block in blocks(queries, tile * max(comparisons // (tile * targets), 1)):
            found = search(block)
            forward[:, block] = found.nearest, found.distance, found.runner_up
            np.minimum(backward, found.backward + np.uint32(block.start), out=backward)
            yield Pause
    return Neighbours(forward[0], forward[1], forward[2], backward)
