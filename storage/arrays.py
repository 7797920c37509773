"""Packing named arrays into the bytes of one asset, so that they can be memory-mapped.

The layout is a 4-byte little-endian header size, a MessagePack header, then each array's bytes.
"""

import math
from collections.abc import Mapping
from typing import Annotated, Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from slackwater.errors import DataError

ALIGNMENT = 64  # a cache line, and the widest vector load
SIZE_BYTES = 4

_NUMBERS = "biufc"  # NumPy's dtype kinds for numbers
_NO_ARRAYS = "the asset holds no arrays: use `Work.read` for what `Work.save` did not store"


class _ArrayHeader(msgspec.Struct, frozen=True, array_like=True):
    name: str
    dtype: Annotated[str, msgspec.Meta(pattern=rf"^[<>|][{_NUMBERS}][0-9]+\Z")]
    shape: tuple[Annotated[int, msgspec.Meta(ge=0)], ...]


_HEADER = msgspec.msgpack.Decoder(list[_ArrayHeader])


def pack(arrays: Mapping[str, NDArray[Any]]) -> bytes:
    names = sorted(arrays)
    for name in names:
        if arrays[name].dtype.kind not in _NUMBERS:
            raise TypeError(f"array {name!r} holds {arrays[name].dtype}; only numbers are stored")
    header = msgspec.msgpack.encode(
        [_ArrayHeader(name, arrays[name].dtype.str, arrays[name].shape) for name in names]
    )
    # The parts are views, so the only copy of a large array is made by the join.
    parts = [memoryview(len(header).to_bytes(SIZE_BYTES, "little") + header)]
    parts += [arrays[name].ravel().view(np.uint8).data for name in names]
    return b"".join(each for part in parts for each in (part, bytes(-len(part) % ALIGNMENT)))


def unpack(data: memoryview) -> dict[str, NDArray[Any]]:
    """Returns views into `data`. Only the layout is checked: the asset's digest covers the rest."""
    end = SIZE_BYTES + int.from_bytes(data[:SIZE_BYTES], "little")
    arrays = {}
    try:
        for entry in _HEADER.decode(data[SIZE_BYTES:end]):
            start = _aligned(end)
            array = np.frombuffer(data, entry.dtype, math.prod(entry.shape), start)
            arrays[entry.name] = array.reshape(entry.shape)
            end = start + array.nbytes
    except (msgspec.DecodeError, ValueError, TypeError, OverflowError) as error:
        raise DataError(_NO_ARRAYS) from error
    if _aligned(end) != len(data):
        raise DataError(_NO_ARRAYS)
    return arrays


def _aligned(size: int) -> int:
    return size + -size % ALIGNMENT
