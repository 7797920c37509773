"""Whether a submission that repeats a key is the job that first had it."""

from typing import Any

import msgspec

from slackwater.storage.tables import TaskRow


def is_same_job(stored: TaskRow, submitted: TaskRow) -> bool:
    """It errs towards yes, since one job has several spellings, and a wrong no stops a restart."""
    if (stored.kind, stored.kind_version) != (submitted.kind, submitted.kind_version):
        return False
    if stored.parameters_digest == submitted.parameters_digest:
        return True
    try:
        return _agree(*(msgspec.msgpack.decode(row.parameters) for row in (stored, submitted)))
    except (msgspec.DecodeError, TypeError):
        return False


def _agree(one: Any, other: Any) -> bool:
    """A dict may leave out what a job spells as its defaults, and a set comes in any order."""
    if isinstance(one, dict) and isinstance(other, dict):
        nested = one.keys() <= other.keys() or other.keys() <= one.keys()
        return nested and all(_agree(one[key], other[key]) for key in one.keys() & other.keys())
    if isinstance(one, list) and isinstance(other, list):
        return one == other or sorted(map(repr, one)) == sorted(map(repr, other))
    return bool(one == other) or repr(one) == repr(other)
