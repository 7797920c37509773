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

from slackwater.errors import UsageError
from slackwater.kinds.builtin.photos.scan import EXPORT_MANIFEST, read_export_manifest
from slackwater.photos.outputs.layout import MODELS_FOLDER
from slackwater.storage import database
from slackwater.storage.files import TEMPORARY_SUFFIX, Disk, publish

IMAGES_FOLDER = "images"

_Manifest = dict[str, list[str]]
_PROJECTS_OWN = "assets", MODELS_FOLDER
_WAY_OUT = "move it, or choose another folder with -o"


@contextmanager
def replacing(folder: Path, names: Collection[str]) -> Iterator[Callable[[str, bytes], None]]:
    """Gives a function that takes each named file. The export changes once the block has ended."""
    listed = read_export_manifest(folder)
    ours = {name for name in listed if _digest(folder / name) in listed[name]}
    _check_room(folder, names, ours)
    waiting = folder / f"{EXPORT_MANIFEST}{TEMPORARY_SUFFIX}"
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
        for name in ours:
            _remove(folder, name)
        for name in sorted(written):
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.move(waiting / name, folder / name)
        _write_manifest(folder, written)
    finally:
        shutil.rmtree(waiting, ignore_errors=True)


def _check_room(folder: Path, names: Collection[str], ours: Collection[str]) -> None:
    if (folder / database.FILE_NAME).exists():
        raise UsageError(f"{folder} is a project: give a new folder, such as {folder / 'export'}")
    for above in (real := Path(os.path.realpath(folder)), *real.parents):
        if above.name in _PROJECTS_OWN and (above.parent / database.FILE_NAME).exists():
            outside = above.with_name("export")
            raise UsageError(f"{above} is the project's own: give a new folder, such as {outside}")
    # It may be the user's own photos, among which ours would be lost.
    images = folder / IMAGES_FOLDER
    into_images, ours_there = (any((folder / n).parent == images for n in s) for s in (names, ours))
    if into_images and not ours_there and any(images.glob("[!.]*")):
        raise UsageError(f"{images} holds other files than an export's: {_WAY_OUT}")
    for path in (folder / name for name in names if name not in ours):
        blocked = (above for above in path.parents if os.path.lexists(above) and not above.is_dir())
        if obstacle := path if os.path.lexists(path) else next(blocked, None):
            raise UsageError(f"{obstacle} is in the way, and not as an export left it: {_WAY_OUT}")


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


def _write_manifest(folder: Path, manifest: _Manifest) -> None:
    publish(Disk(), folder / EXPORT_MANIFEST, msgspec.json.encode(manifest, order="sorted"))
