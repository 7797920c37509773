"""An exception in a worker as data, with whose fault it is."""

import traceback
from typing import Literal, Self

from slackwater.kinds.wire import Wire
from slackwater.storage.errors import DataError, MachineError, UsageError
from slackwater.storage.files import DISK_ERRORS

Fault = Literal["usage", "data", "machine", "disk", "corrupt", "crash"]
"""Whose fault a failure is. A crash is any other exception, or the death of the worker."""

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
    def of(cls, error: BaseException) -> Self:
        if isinstance(error, OSError) and error.errno in DISK_ERRORS:
            return cls("disk", _printable(str(error)))
        for family, fault in _FAULTS.items():
            if isinstance(error, family):
                return cls(fault, _printable(str(error)))
        trace = "".join(traceback.format_exception(error))
        return cls("crash", _printable(f"{type(error).__name__}: {error}"), _printable(trace))


def _printable(text: str) -> str:
    """A message may quote a file name that is not valid Unicode."""
    return text.encode(errors="backslashreplace").decode()
