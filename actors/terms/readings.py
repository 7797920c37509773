"""Checks what a backend's counter or a device returns, and gives it back as plain numbers.

A struct that is made in Python checks none of its fields.
"""

import numbers
from typing import Any

from slackwater.actors.terms.clocks import Clock, Clocks
from slackwater.actors.terms.finished import Count
from slackwater.actors.terms.settings import shown
from slackwater.errors import UsageError

MAX_WHOLE = 2**64 - 1  # the widest that counters come


class BadReadingError(UsageError):
    """A reading came, and makes no sense."""


def checked_count(count: object) -> Count:
    if not isinstance(count, Count):
        raise BadReadingError(f"count returned {shown(count)}: return a Count")
    uptime_s = count.uptime_s
    # A negative uptime would put a reset in the future, and so free calls that still run.
    if uptime_s is not None and not (isinstance(uptime_s, numbers.Real) and uptime_s >= 0):
        raise BadReadingError(f"Count.uptime_s is {shown(uptime_s)}: give seconds from 0, or None")
    finished = _whole(count.finished, "Count.finished")
    return Count(finished, None if uptime_s is None else float(min(uptime_s, MAX_WHOLE)))


def checked_clocks(clocks: object) -> Clocks:
    if not isinstance(clocks, Clocks):
        raise BadReadingError(f"read returned {shown(clocks)}: return Clocks")
    return Clocks(_clock(clocks.sm), None if clocks.memory is None else _clock(clocks.memory))


def _clock(clock: object) -> Clock:
    if not isinstance(clock, Clock):
        raise BadReadingError(f"a clock is {shown(clock)}: give a Clock")
    return Clock(_whole(clock.mhz, "Clock.mhz"), _whole(clock.max_mhz, "Clock.max_mhz"))


def _whole(value: object, name: str) -> int:
    """NumPy's integers will do, and so will the whole floats in which Prometheus counts."""
    number: Any = value
    if isinstance(value, numbers.Real) and 0 <= number <= MAX_WHOLE and int(number) == number:
        return int(number)
    raise BadReadingError(f"{name} is {shown(value)}: give a whole number from 0")
