"""A payload as the runtime holds it: out of the caller's reach, and with a size to reserve."""

import copy
import dataclasses
import sys
from typing import Any

import msgspec

from slackwater.storage.errors import UsageError


def snapshot(payload: Any) -> tuple[Any, int]:
    """A camera may write its next frame into the same buffer while this one still waits."""
    if type(payload) is bytes:
        return payload, len(payload)
    try:
        kept = _copied(payload)
        return kept, _size(kept, set())
    except (TypeError, copy.Error, RecursionError) as error:
        raise UsageError(f"the payload cannot be copied ({error}): pass bytes or arrays") from error


def _copied(value: Any) -> Any:
    if isinstance(value, memoryview):
        view: Any = memoryview(value.tobytes())
        return view.cast(value.format, value.shape) if value.nbytes else view
    if type(value) is dict:
        return {key: _copied(each) for key, each in value.items()}
    if type(value) in (list, tuple):
        return type(value)(map(_copied, value))
    return copy.deepcopy(value)


def _size(value: Any, seen: set[int]) -> int:
    if isinstance(value, bytes | bytearray):
        return len(value)
    if isinstance(value, str):
        return len(value.encode(errors="surrogatepass"))
    if isinstance(size := getattr(value, "nbytes", None), int):
        return size
    if value is None or id(value) in seen:
        return 0
    if isinstance(value, dict):
        parts = list(value.values())
    elif isinstance(value, list | tuple | set | frozenset):
        parts = list(value)
    elif isinstance(value, msgspec.Struct):
        parts = list(msgspec.structs.astuple(value))
    elif dataclasses.is_dataclass(value):
        parts = [getattr(value, field.name) for field in dataclasses.fields(value)]
    elif hasattr(value, "__dict__"):
        parts = list(vars(value).values())
    else:
        return sys.getsizeof(value)
    seen.add(id(value))
    return sum(_size(part, seen) for part in parts)
