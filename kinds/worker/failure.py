"""An exception in a worker as data, with whose fault it is."""

import errno
import traceback
from typing import Literal, Self

from slackwater.errors import DataError, MachineError, UsageError
from slackwater.kinds.worker.wire import Wire
from slackwater.storage.assets import Assets, ProjectDiskError

Fault = Literal["usage", "data", "machine", "disk", "corrupt", "crash"]
"""Whose fault a failure is. A crash is any other exception, or the death of the worker.

The disk is the project's own: only that makes a task wait, with no attempt charged.
"""

MAX_TEXT = 2**16  # characters of a message or traceback, which is stored and read at every opening

_FAULTS: dict[type[Exception], Fault] = {
    UsageError: "usage",
    DataError: "data",
    MachineError: "machine",
}


class Failure(Wire, frozen=True):
    fault: Fault
    message: str
    traceback: str = ""

    @classmethod
    def of(cls, error: BaseException, assets: Assets | None = None) -> Self:
        """`assets` tells whether a job's own file found no room on the project's disk."""
        message = _message(error)
        if isinstance(error, ProjectDiskError):
            return cls("disk", message)
        if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
            if assets and assets.is_disk_full():
                return cls("disk", message)
            return cls("machine", f"it found no room for a file ({message}): make room, and retry")
        for family, fault in _FAULTS.items():
            if isinstance(error, family):
                return cls(fault, message)
        trace = printable("".join(traceback.format_exception(error)))
        return cls("crash", f"{type(error).__name__}: {message}", _shortened(trace))


def printable(text: str) -> str:
    """A message may quote a file name that is not valid Unicode."""
    return text.encode(errors="backslashreplace").decode()


def _message(error: BaseException) -> str:
    try:
        return _shortened(printable(str(error)))
    except Exception:
        return f"a {type(error).__name__} whose __str__ fails"


def _shortened(text: str) -> str:
    if len(text) <= MAX_TEXT:
        return text
    return f"{text[: MAX_TEXT // 2]} [...] {text[-MAX_TEXT // 2 :]}"
