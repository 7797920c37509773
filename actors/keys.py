"""Whether a submission that repeats a key is the job that first had it."""

import dataclasses
from collections import Counter
from collections.abc import Mapping, Set
from contextlib import suppress
from typing import Any

import msgspec

from slackwater.kinds.contract import Kind
from slackwater.kinds.encoding import decode, encode
from slackwater.kinds.parameters import job_class
from slackwater.storage.tables import TaskRow


def difference(stored: TaskRow, submitted: TaskRow, kind: Kind, given: object = None) -> str:
    """What the stored task has that makes it another job, or "".

    `given` is the submitted parameters as the caller passed them.
    """
    if (stored.kind, stored.kind_version) != (submitted.kind, submitted.kind_version):
        return f"the kind {stored.kind}, version {stored.kind_version}"
    if stored.parameters_digest == submitted.parameters_digest:
        return ""
    # Decoding as a class fills in its defaults, and turns lists into the sets that it declares.
    types: list[Any] = [Any, job_class(kind), type(given) if _is_record(given) else None]
    for read_as in filter(None, types):
        with suppress(Exception):  # the class may not fit, and its `__post_init__` may raise
            first, again = (decode(row.parameters, read_as) for row in (stored, submitted))
            if _canonical(first, given) == _canonical(again, given):
                return ""
    return "other parameters"


def _canonical(value: object, given: object) -> object:
    """Equal for values that differ only in the order of their sets and dicts.

    A set is stored as a list. Where no type declares it, only `given`, which is the same part of
    what the caller passed, shows that it was one.
    """
    if isinstance(value, Set | list | tuple) and (isinstance(value, Set) or isinstance(given, Set)):
        example = next(iter(given), None) if isinstance(given, Set) else None
        return frozenset(Counter(_canonical(member, example) for member in value).items())
    if type(value) is int or (isinstance(value, float) and value.is_integer()):
        return value
    if (parts := _parts(value)) is None:
        return encode(value)  # unlike ==, this tells True from 1, and takes NaN for NaN
    given_parts = _parts(given) or {}
    container = list if isinstance(value, tuple) else type(value)
    return container, frozenset(
        (name, _canonical(part, given_parts.get(name))) for name, part in parts.items()
    )


def _parts(value: Any) -> dict[bytes, object] | None:
    """A container's values, by their encoded key, field name or index."""
    named: Mapping[Any, object]
    if isinstance(value, Mapping):
        named = value
    elif isinstance(value, list | tuple):
        named = dict(enumerate(value))
    elif isinstance(value, msgspec.Struct):
        fields = zip(value.__struct_encode_fields__, msgspec.structs.astuple(value), strict=True)
        named = {name: part for name, part in fields if part is not msgspec.UNSET}
    elif dataclasses.is_dataclass(value):
        named = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    else:
        return None
    return {encode(name): part for name, part in named.items()}


def _is_record(value: object) -> bool:
    return isinstance(value, msgspec.Struct) or dataclasses.is_dataclass(value)
