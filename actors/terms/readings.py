"""Validates readings of a backend's call counter and of a device's clocks.

The application's own code may build them, and msgspec does not check the fields of a struct that is
constructed in Python. Valid fields are converted to plain Python numbers.
"""

import numbers
from typing import Any

from slackwater.actors.terms.clocks import Clock, Clocks
from slackwater.actors.terms.finished import Count
from slackwater.actors.terms.settings import shown
from slackwater.errors import UsageError

MAX_READING = 2**64 - 1  # counters have at most 64 bits


class BadReadingError(UsageError):
    """A backend or a device returned a reading of the wrong type or with an impossible value."""


def checked_count(count: object) -> Count:
    if not isinstance(count, Count):
        raise BadReadingError(f"count() returned {shown(count)}: return a Count")
    uptime_s = count.uptime_s
    # A negative uptime would date the counter's reset in the future. Calls older than a reset
    # count as ended, so that would free the slots of calls that are still running.
    if uptime_s is not None and not (isinstance(uptime_s, numbers.Real) and uptime_s >= 0):
        raise BadReadingError(
            f"Count.uptime_s is {shown(uptime_s)}: give 0 or more seconds, or None"
        )
    finished = _checked_integer(count.finished, "Count.finished")
    return Count(finished, None if uptime_s is None else float(min(uptime_s, MAX_READING)))


def checked_clocks(clocks: object) -> Clocks:
    if not isinstance(clocks, Clocks):
        raise BadReadingError(f"read() returned {shown(clocks)}: return Clocks")
    return Clocks(
        _checked_clock(clocks.sm), None if clocks.memory is None else _checked_clock(clocks.memory)
    )


def _checked_clock(clock: object) -> Clock:
    if not isinstance(clock, Clock):
        raise BadReadingError(f"a clock is {shown(clock)}: give a Clock")
    return Clock(
        _checked_integer(clock.mhz, "Clock.mhz"), _checked_integer(clock.max_mhz, "Clock.max_mhz")
    )


def _checked_integer(value: object, name: str) -> int:
    """Also accepts NumPy's integers, and whole floats, as a Prometheus counter gives them."""
    number: Any = value
    if isinstance(value, numbers.Real) and 0 <= number <= MAX_READING and int(number) == number:
        return int(number)
    raise BadReadingError(f"{name} is {shown(value)}: give a whole number, 0 or more")
