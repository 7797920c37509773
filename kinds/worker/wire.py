"""The base class of the structs that pass between the runtime and its workers."""

import msgspec


class Wire(msgspec.Struct, frozen=True, tag=True, array_like=True):
    """A struct that is encoded with its class name, so that a union of them can be decoded."""
