"""The base of all that crosses a process boundary."""

import msgspec


class Wire(msgspec.Struct, frozen=True, tag=True, array_like=True):
    """Tagged, so that a union of them can be decoded."""
