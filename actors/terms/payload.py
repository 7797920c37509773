"""Measures, copies and checksums a request's payload, which may be any Python object."""

import copy
import pickle
import sys
import zlib
from collections.abc import Iterator
from contextlib import suppress
from types import FunctionType
from typing import Any

from slackwater.errors import UsageError

_ATOMIC_TYPES = (int, float, complex, type, FunctionType)  # `deepcopy` does not look into them


def payload_size(payload: Any) -> int:
    """The memory, in bytes, that a copy of the payload would take."""
    if type(payload) is bytes:
        return len(payload)
    try:
        return sum(map(_leaf_size, _leaves(payload, {})))
    except Exception as error:
        raise _payload_error("measured", error) from error


def snapshot(payload: Any) -> Any:
    """Copies a payload, since a camera may reuse the buffer while the request is waiting."""
    if type(payload) is bytes:
        return payload
    try:
        return _deep_copy(payload, {})
    except Exception as error:
        raise _payload_error("copied", error) from error


def checksum(payload: Any) -> int:
    """A CRC of the contents, to detect that a payload changed before it could be copied."""
    if type(payload) is bytes:
        return 0  # bytes cannot change
    crc = 0
    for leaf in _leaves(payload, {}):
        # An unreadable part is skipped. If it cannot be copied either, `snapshot` reports that.
        with suppress(Exception):
            crc = zlib.crc32(_leaf_bytes(leaf), crc)
    return crc


def _payload_error(verb: str, error: Exception) -> UsageError:
    return UsageError(f"the payload cannot be {verb} ({error!r:.200}): pass bytes or arrays")


def _deep_copy(value: Any, memo: dict[int, Any]) -> Any:
    """Like `deepcopy`, but also copies memory views."""
    if id(value) in memo:
        return memo[id(value)]
    copied: Any
    if isinstance(value, memoryview):
        view: Any = memoryview(value.tobytes())
        copied = view.cast(value.format, value.shape) if value.nbytes else view
    elif type(value) is bytearray:
        # `deepcopy` would make two copies, by way of `bytes`.
        copied = value.copy()
    elif type(value) is dict:
        copied = {key: _deep_copy(each, memo) for key, each in value.items()}
    elif type(value) in (list, tuple):
        copied = type(value)(_deep_copy(each, memo) for each in value)
    else:
        return copy.deepcopy(value, memo)
    memo[id(value)] = copied
    return copied


def _leaves(value: Any, seen: dict[int, Any]) -> Iterator[Any]:
    """Yields the buffers, strings and numbers within `value`.

    `seen` maps ids to the visited objects. Keeping those alive stops Python from reusing an id.
    """
    if isinstance(value, (bytes, bytearray, str, *_ATOMIC_TYPES)) or _nbytes(value) is not None:
        yield value
    elif value is not None and id(value) not in seen:
        seen[id(value)] = value
        for part in _children(value):
            yield from _leaves(part, seen)


def _children(value: Any) -> list[Any]:
    if isinstance(value, dict):
        return list(value.values())
    if isinstance(value, list | tuple | set | frozenset):
        return list(value)
    try:
        # The state that `deepcopy` copies, including `__slots__` and an extension type's buffers.
        _, *parts = value.__reduce_ex__(4)
    except Exception:
        return list(getattr(value, "__dict__", {}).values())
    return [list(part) if isinstance(part, Iterator) else part for part in parts]


def _nbytes(value: Any) -> int | None:
    if getattr(getattr(value, "dtype", None), "hasobject", False) is True:
        return None  # `nbytes` of a NumPy array of objects would count only its pointers
    size = getattr(value, "nbytes", None)
    return size if type(size) is int and size >= 0 else None


def _leaf_size(leaf: Any) -> int:
    if isinstance(leaf, bytes | bytearray):
        return len(leaf)
    if isinstance(leaf, str):
        return len(leaf.encode(errors="surrogatepass"))
    if isinstance(leaf, type | FunctionType):
        return 0
    size = _nbytes(leaf)
    return sys.getsizeof(leaf) if size is None else size


def _leaf_bytes(leaf: Any) -> bytes | memoryview:
    try:
        view = memoryview(leaf)
    except (TypeError, ValueError):
        return pickle.dumps(leaf)
    return view if view.c_contiguous else view.tobytes()
