"""Runs a kernel on parts of its input in parallel, with the same result on any number of cores."""

import itertools
from collections.abc import Callable
from concurrent.futures import Executor
from typing import TypeVar

T = TypeVar("T")

MIN_PART_SIZE = 400  # a smaller part takes little longer than handing it to a thread
MAX_PARTS = 4  # each part may need a copy of the output


def in_parts(run: Callable[[int, int], T], size: int, threads: Executor | None) -> list[T]:
    """Calls `run(start, stop)` for consecutive parts of `range(size)`, and returns the results.

    The parts depend on `size` alone, so sums over them are always rounded alike.
    """
    count = MAX_PARTS
    while count > 1 and size < count * MIN_PART_SIZE:
        count //= 2
    bounds = list(itertools.pairwise(size * part // count for part in range(count + 1)))
    if threads is None or count == 1:
        return list(itertools.starmap(run, bounds))
    return list(threads.map(run, *zip(*bounds, strict=True)))
