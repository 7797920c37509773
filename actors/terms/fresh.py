"""Defines *fresh*. A result's age counts from capture, on the runtime's clock, in seconds."""

import math

# A tolerance for floating-point error, so that an age exactly at the limit counts as fresh.
ROUNDING_S = 1e-9


def seconds(milliseconds: float | None) -> float:
    """Converts a limit to seconds. A limit that is not set becomes infinity."""
    return math.inf if milliseconds is None else milliseconds / 1000


def fresh_until(captured_at: float, max_age_s: float) -> float:
    """The last time at which a result of this capture is fresh."""
    return captured_at + max_age_s + ROUNDING_S


def is_fresh(captured_at: float, at: float, max_age_s: float) -> bool:
    return at <= fresh_until(captured_at, max_age_s)
