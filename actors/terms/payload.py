"""A payload as the runtime holds it: out of the caller's reach, and with a size to reserve."""

import copy
import pickle
import sys
import zlib
from collections.abc import Iterator
from contextlib import suppress
from types import FunctionType
from typing import Any

from slackwater.errors import UsageError

_SCALARS = (int, float, complex, type, FunctionType)  # `deepcopy` does not look into them


def payload_size(payload: Any) -> int:
    """The bytes that a copy would take."""
    if type(payload) is bytes:
        return len(payload)
    try:
        return sum(map(_leaf_size, _leaves(payload, {})))
    except Exception as error:
        raise _unusable("measured", error) from error


def snapshot(payload: Any) -> Any:
    """A camera may write its next frame into the same buffer while this one still waits."""
    if type(payload) is bytes:
        return payload
    try:
        return _copied(payload, {})
    except Exception as error:
        raise _unusable("copied", error) from error


def checksum(payload: Any) -> int:
    """Shows whether a payload that could not be copied yet has changed meanwhile."""
    if type(payload) is bytes:
        return 0
    crc = 0
    for leaf in _leaves(payload, {}):
        # What cannot be read cannot be compared. Whether it can be copied is for `snapshot` to say.
        with suppress(Exception):
            crc = zlib.crc32(_content(leaf), crc)
    return crc


def _unusable(verb: str, error: Exception) -> UsageError:
    return UsageError(f"the payload cannot be {verb} ({error!r:.200}): pass bytes or arrays")


def _copied(value: Any, memo: dict[int, Any]) -> Any:
    """`deepcopy`, but for memory views too."""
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
        copied = {key: _copied(each, memo) for key, each in value.items()}
    elif type(value) in (list, tuple):
        copied = type(value)(_copied(each, memo) for each in value)
    else:
        return copy.deepcopy(value, memo)
    memo[id(value)] = copied
    return copied


def _leaves(value: Any, seen: dict[int, Any]) -> Iterator[Any]:
    """The buffers, texts and numbers in it. `seen` keeps its objects, or an id could be reused."""
    if isinstance(value, (bytes, bytearray, str, *_SCALARS)) or _nbytes(value) is not None:
        yield value
    elif value is not None and id(value) not in seen:
        seen[id(value)] = value
        for part in _parts(value):
            yield from _leaves(part, seen)


def _parts(value: Any) -> list[Any]:
    if isinstance(value, dict):
        return list(value.values())
    if isinstance(value, list | tuple | set | frozenset):
        return list(value)
    try:
        # What `deepcopy` copies, which includes slots, and pixels that an extension holds.
        _, *parts = value.__reduce_ex__(4)
    except Exception:
        return list(getattr(value, "__dict__", {}).values())
    return [list(part) if isinstance(part, Iterator) else part for part in parts]


def _nbytes(value: Any) -> int | None:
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


def _content(leaf: Any) -> bytes | memoryview:
    try:
        view = memoryview(leaf)
    except (TypeError, ValueError):
        return pickle.dumps(leaf)
    return view if view.c_contiguous else view.tobytes()
