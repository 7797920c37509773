"""What a runtime may use of the machine."""

import re

import msgspec

from slackwater.storage.errors import UsageError

_UNITS = {"": 0, "k": 1, "m": 2, "g": 3, "t": 4}
_SIZE = re.compile(r"(\d+(?:\.\d+)?) *(?:([kmgt])(i?))?(b?)", re.IGNORECASE)


class Config(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    cpus: int | None = None
    """Cores for tasks. The default is all that the process may use, less the desktop's share."""
    memory: int | str | None = None
    """For the runtime and its workers together, such as "2GiB". The default is what is free."""

    def __post_init__(self) -> None:
        if self.cpus is not None and (type(self.cpus) is not int or self.cpus < 1):
            raise UsageError(f"cpus is {self.cpus!r}: give a whole number from 1")
        if self.memory is not None:
            byte_count(self.memory)


def byte_count(size: int | str) -> int:
    """Reads 2GiB and 2G as powers of 1024, and 2GB as a power of 1000."""
    match = _SIZE.fullmatch(str(size).strip())
    if not match:
        raise UsageError(f"{size!r} is no size: write it like 512MiB or 2GiB")
    number, unit, binary, byte = match.groups("")
    base: int = 1000 if byte and not binary else 1024
    return int(float(number) * base ** _UNITS[unit.lower()])
