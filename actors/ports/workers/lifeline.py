"""A pipe that carries nothing. Its closing tells a worker that its parent is gone."""

import os
import sys
from contextlib import suppress

# A forked child of the application inherits every descriptor, and would keep the pipes open.
_held: set[int] = set()


class Lifeline:
    def __init__(self) -> None:
        self.worker_end, self._our_end = os.pipe()
        self._owner: int | None = os.getpid()
        _held.add(self._our_end)

    @property
    def is_held(self) -> bool:
        """False once it is closed, and in a forked child."""
        return self._owner == os.getpid()

    def close(self) -> None:
        if self.is_held:
            self._owner = None
            _held.remove(self._our_end)
            os.close(self._our_end)


def _close_inherited() -> None:
    while _held:
        with suppress(OSError):
            os.close(_held.pop())


if sys.platform != "win32":
    os.register_at_fork(after_in_child=_close_inherited)
