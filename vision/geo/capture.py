"""A photo's place in the course of a shoot."""

from typing import NamedTuple


class Capture(NamedTuple):
    position: int = 0
    """The photo's rank in capture order."""
    session: int = 0
    """A label that is equal for photos of one camera body and scan set, taken without a pause."""
