"""A lock file that lets only one runtime at a time set a device's clocks."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from slackwater.errors import MachineError


@contextmanager
def exclusive_clock_control(device: str) -> Iterator[None]:
    """Holds the lock file for the device with this UUID, or raises `MachineError`.

    If the runtime is killed, the operating system releases the file. The clocks then stay as they
    were set, until the next runtime that takes the file sets them.
    """
    import filelock

    # /run/lock is shared even by processes that have private temporary folders.
    folder = Path("/run/lock")
    if not folder.is_dir():
        folder = Path(tempfile.gettempdir())
    lock = filelock.FileLock(folder / f"slackwater-{device}.lock", blocking=False)
    try:
        lock.acquire()
    except filelock.Timeout as error:
        raise MachineError(
            f"device: another runtime sets the clocks of {device}: stop it, or remove lock_sm_mhz"
        ) from error
    except OSError as error:
        problem = f"device: {lock.lock_file} cannot be locked ({error.strerror})"
        raise MachineError(f"{problem}: run as root, or remove lock_sm_mhz") from error
    try:
        yield
    finally:
        lock.release()
