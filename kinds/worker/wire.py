"""The base class of the structs that pass between the runtime and its workers."""

import msgspec


class Wire(msgspec.Struct, frozen=True, tag=True, array_like=True):
    """A struct with a tag, so that a union of such structs can be decoded."""
