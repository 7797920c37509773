"""The lock that admits one writing process to a project. The OS frees it when its owner dies."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from slackwater.errors import UsageError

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
    process = psutil.Process()
    try:
        (project / OWNER_NAME).write_text(" ".join([str(process.pid), *_start_times(process)]))
        yield
    finally:
        # A forked child that leaves this block must not unlock its parent's project.
        if os.getpid() == process.pid:
            # Windows removes no file that `status` is reading, and the lock must go all the same.
            with suppress(OSError):
                (project / OWNER_NAME).unlink()
            lock.release()


def owner(project: Path) -> int | None:
    """The id of the process that writes the project. Takes no lock, so it cannot block a writer."""
    try:
        written_pid, *written_times = (project / OWNER_NAME).read_text().split()
        process = psutil.Process(int(written_pid))
        # Process ids are reused, but not with the same start.
        is_same = any(time in written_times for time in _start_times(process))
        alive = is_same and process.status() != psutil.STATUS_ZOMBIE
    except (OSError, ValueError, psutil.Error):
        return None
    return process.pid if alive else None


def _start_times(process: psutil.Process) -> list[str]:
    """A process's start time, both since boot and since the epoch.

    Linux records the first exactly, and Windows the second. Each derives the other from a boot time
    that can drift by a second.
    """
    created = process.create_time()
    return [f"{created - psutil.boot_time():.2f}", f"{created:.2f}"]
