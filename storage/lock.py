"""One writing process per project, held by a lock that the system frees when its owner dies."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from slackwater.storage.errors import UsageError

LOCK_NAME = "slackwater.lock"
OWNER_NAME = "slackwater.owner"


class ProjectBusyError(UsageError):
    """Another runtime has the project open."""


@contextmanager
def owned(project: Path) -> Iterator[None]:
    import filelock

    lock = filelock.FileLock(project / LOCK_NAME, blocking=False, thread_local=False)
    try:
        lock.acquire()
    except filelock.Timeout:
        name = f"process {pid}" if (pid := owner(project)) else "another process"
        raise ProjectBusyError(f"{project} is in use by {name}: stop it, or ask to wait") from None
    try:
        (project / OWNER_NAME).write_text(_signature(psutil.Process()))
        yield
    finally:
        # Windows removes no file that `status` is reading, and the lock must go all the same.
        with suppress(OSError):
            (project / OWNER_NAME).unlink()
        lock.release()


def owner(project: Path) -> int | None:
    """The process that writes the project. Asking takes no lock, so it can turn no writer away."""
    try:
        signature = (project / OWNER_NAME).read_text()
        process = psutil.Process(int(signature.partition(" ")[0]))
        alive = _signature(process) == signature and process.status() != psutil.STATUS_ZOMBIE
    except (OSError, ValueError, psutil.Error):
        return None
    return process.pid if alive else None


def _signature(process: psutil.Process) -> str:
    """Process ids are reused, but not with the same start."""
    return f"{process.pid} {process.create_time() - psutil.boot_time():.2f}"
