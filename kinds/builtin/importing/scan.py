"""Finding the photo files in a user's folders, without importing any image library."""

import os
import stat
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import msgspec

from slackwater.errors import UsageError
from slackwater.kinds.builtin.importing.derived_files import is_derived_folder
from slackwater.kinds.builtin.importing.file_names import (
    companions_among,
    may_be_photo,
    may_hold_photos,
)

MANIFEST = ".slackwater"
"""The file that marks a folder of Slackwater's own output, and lists that output."""
EXPORT_MANIFEST = ".slackwater-export"
"""The file that lists an export's files, which may lie among the user's own."""

_PROJECT_MARKER = "slackwater.db"


class PhotoFile(msgspec.Struct, frozen=True):
    """A file that is, or may have been meant as, a photo."""

    path: str
    """Absolute. Bytes that are not UTF-8 are escaped, and such a file has a `problem`."""
    size: int = 0
    stamp: str = ""
    """Inode and times. They change with the file, and stay the same if its folder moves."""
    problem: str | None = None
    """Why the file cannot be opened, if it cannot."""


def scan(
    paths: Sequence[str | Path], known: Iterable[str] = (), excluded: Iterable[str] = ()
) -> list[PhotoFile]:
    """The photos in the given folders, at any depth, and the given files; sorted by path.

    The `known` files, which come from earlier imports, are listed too if they still exist. The
    `excluded` files and folders are not found in a folder.
    """
    inputs = sorted({_checked_input(path) for path in paths})
    visited = {Path(path).resolve() for path in excluded}
    found: dict[Path, str | None] = {}
    for path in inputs:
        found.update(_walk(path, visited) if path.is_dir() else [(path, None)])
    companions = companions_among(found).union(map(Path, excluded)).difference(inputs)
    files = {path: describe_file(path, found[path]) for path in found.keys() - companions}
    for path in map(Path, known):
        if path not in files and os.path.isfile(path):  # noqa: PTH113 (never raises)
            files[path] = describe_file(path)
    return sorted(files.values(), key=lambda file: file.path)


def absolute(given: str | os.PathLike[str]) -> str:
    """The absolute path. Links stay unresolved, so photos keep the names that the user sees."""
    path = os.path.abspath(given)  # noqa: PTH100
    if (text := as_text(path)) != path:
        raise UsageError(f"{text}: the path is not valid UTF-8 (rename it)")
    return path


def is_our_output(folder: str) -> bool:
    """Whether a folder is a project, or holds an export."""
    markers = (_PROJECT_MARKER, EXPORT_MANIFEST)
    return any(os.path.isfile(Path(folder, name)) for name in markers)  # noqa: PTH113 (never raises)


def read_export_manifest(folder: Path) -> dict[str, list[str]]:
    """Maps each exported file's name to its SHA-256 digests. Empty if the manifest is unreadable.

    While one export replaces another, a file has both its old and its new digest. Names that point
    outside the folder are dropped.
    """
    try:
        data = (folder / EXPORT_MANIFEST).read_bytes()
        listed = msgspec.json.decode(data, type=dict[str, list[str]])
    except (OSError, msgspec.DecodeError):
        return {}
    inside = (name for name in listed if not Path(name).anchor and ".." not in Path(name).parts)
    return {name: listed[name] for name in inside}


def _checked_input(given: str | Path) -> Path:
    path = Path(absolute(given))
    try:
        path.stat()
    except (FileNotFoundError, NotADirectoryError) as error:
        raise UsageError(f"{path}: no such file or folder (check the path)") from error
    except OSError as error:
        raise UsageError(f"{path}: {_cannot_open(error)}") from error
    return path


def _walk(top: Path, visited: set[Path]) -> Iterator[tuple[Path, str | None]]:
    """Yields (file, None) for each possible photo, and (folder, reason) if listing fails."""
    pending = [top]
    exported: set[Path] = set()
    while pending:
        folder = pending.pop()
        if (real := folder.resolve()) in visited:
            continue
        visited.add(real)
        try:
            with os.scandir(folder) as listing:
                entries = sorted(listing, key=lambda entry: entry.name)
        except OSError as error:
            yield folder, _cannot_open(error)
            continue
        names = {entry.name for entry in entries}
        # Our own output is not searched, unless the user gave that very folder. After
        # `reconstruct . -o .` it holds the photos too, and a second run must find them.
        if folder != top and MANIFEST in names:
            continue
        is_project = folder != top and _PROJECT_MARKER in names
        if EXPORT_MANIFEST in names:
            exported.update(folder / name for name in read_export_manifest(folder))
        for entry in entries:
            if entry.name.startswith("."):
                continue
            path = Path(entry.path)
            if not os.path.isdir(path):  # noqa: PTH112 (Path.is_dir raises on a denied link)
                if may_be_photo(path) and path not in exported:
                    yield path, None
            elif may_hold_photos(path, in_project=is_project) and not is_derived_folder(path):
                # Visit symlinks last, so that a folder that is also linked keeps its real path.
                pending.insert(0 if entry.is_symlink() else len(pending), path)


def describe_file(path: Path, problem: str | None = None) -> PhotoFile:
    """A file's size and stamp, or else the `problem` that is known or is found with it."""
    text = as_text(path)
    if problem is None and text != str(path):
        problem = "the name is not valid UTF-8 (rename it)"
    if problem is not None:
        return PhotoFile(text, problem=problem)
    try:
        status = path.stat()
        if not stat.S_ISREG(status.st_mode):
            return PhotoFile(text, problem="not a regular file (copy it into one)")
        # Test access here, so that a problem becomes part of the item's identity. Once the user
        # fixes it, the stored `Skipped` is then not reused.
        path.open("rb").close()
    except OSError as error:
        return PhotoFile(text, problem=_cannot_open(error))
    stamp = f"{status.st_ino} {status.st_mtime_ns} {status.st_ctime_ns}"
    return PhotoFile(text, status.st_size, stamp)


def _cannot_open(error: OSError) -> str:
    return f"cannot be opened: {error.strerror} (check its permissions and its drive)"


def as_text(path: str | Path) -> str:
    """A path as text, with any bytes that are not UTF-8 escaped."""
    return os.fsencode(path).decode(errors="backslashreplace")
