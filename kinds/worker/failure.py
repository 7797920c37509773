"""A worker's exception as plain data, classified by whose fault it is."""

import errno
import traceback
from typing import Literal, Self

from slackwater.errors import DataError, MachineError, UsageError
from slackwater.kinds.worker.wire import Wire
from slackwater.storage.assets import Assets, ProjectDiskError

Fault = Literal["usage", "data", "machine", "disk", "corrupt", "crash"]
"""The cause of a failure. The first three stand for `UsageError`, `DataError` and `MachineError`.

`disk` means that the project's own disk is full: the task waits, and uses up none of its retries.
`corrupt` means that a stored task does not fit its job. `crash` is any other exception, or the
death of the worker.
"""

# The most characters in a message or traceback. Failures are stored, and are read whenever the
# project opens, so they must stay small.
MAX_TEXT = 2**16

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
        """Classifies an exception. `assets` is used to test whether the project's disk is full."""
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
    """Escapes what is not valid Unicode, such as an undecodable file name in a message."""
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
