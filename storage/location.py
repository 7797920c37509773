"""What a project needs of its disk: to be local, as SQLite's write-ahead log does, and room."""

import os
from contextlib import suppress
from pathlib import Path

import psutil

from slackwater.storage.errors import UsageError

RESERVE_NAME = "slackwater.reserve"
RESERVE_BYTES = 2**20
NETWORK_FILE_SYSTEMS = frozenset(
    {"afpfs", "afs", "ceph", "cifs", "davfs", "glusterfs", "gpfs", "lustre", "nfs", "nfs4", "smb3"}
    | {
        "smbfs",
        "webdav",
        "fuse.gcsfuse",
        "fuse.glusterfs",
        "fuse.rclone",
        "fuse.s3fs",
        "fuse.sshfs",
    }
)


def require_local(project: Path) -> None:
    real = Path(os.path.realpath(project))  # `resolve` raises at a loop of links
    # Of several mounts on one folder, the last one hides the others.
    mounts = [m for m in psutil.disk_partitions(all=True) if real.is_relative_to(m.mountpoint)]
    mount = max(reversed(mounts), key=lambda each: len(each.mountpoint), default=None)
    remote = mount and (mount.fstype in NETWORK_FILE_SYSTEMS or "remote" in mount.opts.split(","))
    is_share = real.drive.startswith("\\\\") and not real.drive.endswith(":")  # unlike \\?\C:
    if remote or is_share:
        raise UsageError(
            f"{project} is on a network drive, where its database could be corrupted: "
            "put the project on a local disk (the photos can stay where they are)"
        )


def keep_reserve(project: Path) -> None:
    """Sets room aside, since it takes some to free more of a full disk."""
    if not (project / RESERVE_NAME).exists():
        with suppress(OSError):
            (project / RESERVE_NAME).write_bytes(bytes(RESERVE_BYTES))


def release_reserve(project: Path) -> None:
    with suppress(OSError):
        (project / RESERVE_NAME).unlink()
