"""Replacing an earlier export in a folder, and no other file.

A manifest has the digests of what we wrote, so a file that was changed since is no longer ours.
New files wait in a hidden folder until all are made. While they move in, the manifest vouches for
both the old and the new.
"""

import hashlib
import os
import shutil
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path, PurePath

import msgspec

from slackwater.kinds.photos.scan import MANIFEST as MARKER
from slackwater.storage import database
from slackwater.storage.errors import UsageError
from slackwater.storage.files import TEMPORARY_SUFFIX, Disk, publish

MANIFEST = ".slackwater-export"

_Manifest = dict[str, list[str]]
_WAY_OUT = "move it, or choose another folder with -o"


@contextmanager
def replacing(folder: Path, names: Collection[str]) -> Iterator[Callable[[str, bytes], None]]:
    """Gives a function that takes each named file. The export changes once the block has ended."""
    listed = _read_manifest(folder)
    ours = {name for name in listed if _digest(folder / name) in listed[name]}
    _check_room(folder, names, ours)
    waiting = folder / f"{MANIFEST}{TEMPORARY_SUFFIX}"
    shutil.rmtree(waiting, ignore_errors=True)
    waiting.mkdir(parents=True)
    written: _Manifest = {}

    def put(name: str, data: bytes) -> None:
        (waiting / name).parent.mkdir(parents=True, exist_ok=True)
        (waiting / name).write_bytes(data)
        written[name] = [hashlib.sha256(data).hexdigest()]

    try:
        yield put
        both = {name: listed.get(name, []) + written.get(name, []) for name in {*ours, *written}}
        _write_manifest(folder, both)
        # In this order a marker is the last to leave its folder, and the first to come.
        for name in sorted(ours, key=_is_marker):
            _remove(folder, name)
        for name in sorted(written, key=_is_marker, reverse=True):
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.move(waiting / name, folder / name)
        _write_manifest(folder, written)
    finally:
        shutil.rmtree(waiting, ignore_errors=True)


def _check_room(folder: Path, names: Collection[str], ours: Collection[str]) -> None:
    if (folder / database.FILE_NAME).exists():
        raise UsageError(f"{folder} is a project: give a new folder, such as {folder / 'export'}")
    for path in (folder / name for name in names if name not in ours):
        # A marker would hide the folder's own photos from `reconstruct`.
        if path.name == MARKER and any(path.parent.glob("[!.]*")):
            raise UsageError(f"{path.parent} holds other files than an export's: {_WAY_OUT}")
        blocked = (above for above in path.parents if os.path.lexists(above) and not above.is_dir())
        if obstacle := path if os.path.lexists(path) else next(blocked, None):
            raise UsageError(f"{obstacle} is in the way, and not as an export left it: {_WAY_OUT}")


def _is_marker(name: str) -> bool:
    return PurePath(name).name == MARKER


def _remove(folder: Path, name: str) -> None:
    (folder / name).unlink(missing_ok=True)
    with suppress(OSError):  # which says that it is not empty
        for above in PurePath(name).parents[:-1]:
            (folder / above).rmdir()


def _digest(path: Path) -> str | None:
    if not path.is_file():
        return None
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _read_manifest(folder: Path) -> _Manifest:
    """A damaged one vouches for nothing, and none for a file outside its folder."""
    try:
        listed = msgspec.json.decode((folder / MANIFEST).read_bytes(), type=_Manifest)
    except (FileNotFoundError, NotADirectoryError, msgspec.DecodeError):
        return {}
    return {
        name: digests
        for name, digests in listed.items()
        if not PurePath(name).anchor and ".." not in PurePath(name).parts
    }


def _write_manifest(folder: Path, manifest: _Manifest) -> None:
    publish(Disk(), folder / MANIFEST, msgspec.json.encode(manifest, order="sorted"))
