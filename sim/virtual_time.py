"""Runs async code on trio's virtual clock, in an order that depends on a seed alone."""

import random
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

import trio

T = TypeVar("T")

# The only use of trio's private names, and a test fails if they stop working. Its clock is public
# in trio.testing too, but importing that loads pytest.
_CORE: Any = trio._core


@contextmanager
def seeded_scheduling(seed: int) -> Iterator[None]:
    """Fixes the order in which trio runs tasks that are ready together. It is process-wide."""
    scheduler = _CORE._run
    before = scheduler._ALLOW_DETERMINISTIC_SCHEDULING, scheduler._r
    scheduler._ALLOW_DETERMINISTIC_SCHEDULING, scheduler._r = True, random.Random(seed)
    try:
        yield
    finally:
        scheduler._ALLOW_DETERMINISTIC_SCHEDULING, scheduler._r = before


def run(main: Callable[[], Awaitable[T]], *, seed: int = 0) -> T:
    """Time starts at 0, and jumps ahead whenever every task waits. A thread would break that."""
    with seeded_scheduling(seed):
        return trio.run(main, clock=_CORE.MockClock(autojump_threshold=0))
