"""Finding the photos among a user's files. It needs only the standard library and msgspec."""

import os
import stat
from collections.abc import Iterator, Sequence
from pathlib import Path

import msgspec

from slackwater.storage.errors import UsageError

PHOTO_SUFFIXES = frozenset(
    {".jpg", ".jpeg", ".jpe", ".mpo", ".png", ".tif", ".tiff", ".webp", ".heic", ".heif", ".hif"}
)
RAW_SUFFIXES = frozenset(
    {".3fr", ".arw", ".cr2", ".cr3", ".crw", ".dng", ".erf", ".gpr", ".iiq", ".kdc", ".mef", ".mos"}
    | {".mrw", ".nef", ".nrw", ".orf", ".pef", ".raf", ".raw", ".rw2", ".rwl", ".srw", ".x3f"}
)
VIDEO_SUFFIXES = frozenset(
    {".3gp", ".avi", ".m2ts", ".m4v", ".mkv", ".mov", ".mp4", ".mpg", ".mts", ".webm", ".wmv"}
)
_SUFFIXES = PHOTO_SUFFIXES | RAW_SUFFIXES | VIDEO_SUFFIXES

# Where cameras and file managers keep previews, and systems their own files. In lower case.
_PASSED_OVER_FOLDERS = frozenset(
    {"thumbnails", "thumbs", "thmbnl", "thm", "@eadir", "__macosx"}
    | {"$recycle.bin", "lost+found", "system volume information"}
)
_PROJECT_MARKER = "slackwater.db"


class PhotoFile(msgspec.Struct, frozen=True, kw_only=True):
    """A file that is, or may have been meant as, a photo."""

    path: str
    """Absolute. Bytes that are not UTF-8 are escaped, and such a file has a `problem`."""
    name: str
    """Relative to the input folder, or to the inputs' common parent; with forward slashes."""
    size: int = 0
    mtime_ns: int = 0
    ctime_ns: int = 0
    problem: str | None = None
    """Why it cannot be used, where that shows without reading it."""


def scan(paths: Sequence[str | Path]) -> list[PhotoFile]:
    """The photos in the given folders, at any depth, and the given files; sorted by name."""
    inputs = sorted({_checked_input(path) for path in paths})
    if not inputs:
        return []
    root = _common_folder(inputs)
    visited: set[Path] = set()
    found: dict[Path, str | None] = {}
    for path in inputs:
        found.update(_walk(path, visited) if path.is_dir() else [(path, None)])
    files = {path: _describe(path, root, problem) for path, problem in found.items()}
    # The RAW file of a JPEG and the clip of a Live Photo add nothing to it.
    shots = {_shot(path) for path, file in files.items() if file.size and not file.problem}
    return sorted(
        (
            file
            for path, file in files.items()
            if not (_missing_reader(path) and _shot(path) in shots)
        ),
        key=lambda file: file.name,
    )


def _checked_input(given: str | Path) -> Path:
    # Links stay unresolved, so that photos keep the names by which the user knows them.
    path = Path(os.path.abspath(given))  # noqa: PTH100
    text = _as_text(path)
    try:
        path.stat()
    except (FileNotFoundError, NotADirectoryError) as error:
        raise UsageError(f"{text}: no such file or folder (check the path)") from error
    except OSError as error:
        raise UsageError(f"{text}: {_cannot_open(error)}") from error
    if text != str(path):
        raise UsageError(f"{text}: the path is not valid UTF-8 (rename it)")
    return path


def _common_folder(inputs: Sequence[Path]) -> Path:
    try:
        return Path(os.path.commonpath([path if path.is_dir() else path.parent for path in inputs]))
    except ValueError as error:
        raise UsageError(
            f"{inputs[0]} and {inputs[-1]} lie on different drives (copy them to one)"
        ) from error


def _walk(top: Path, visited: set[Path]) -> Iterator[tuple[Path, str | None]]:
    """Yields each candidate file, and each folder that cannot be listed with the reason."""
    pending = [top]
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
        # The input itself may be the project: `reconstruct . -o .` must work a second time.
        if folder != top and any(entry.name == _PROJECT_MARKER for entry in entries):
            continue
        for entry in entries:
            if entry.name.startswith("."):
                continue
            path = Path(entry.path)
            if not os.path.isdir(path):  # noqa: PTH112 (Path.is_dir raises on a denied link)
                if path.suffix.lower() in _SUFFIXES:
                    yield path, None
            elif entry.name.lower() not in _PASSED_OVER_FOLDERS:
                # Links go last, so that a folder is known by its own name where it has one.
                pending.insert(0 if entry.is_symlink() else len(pending), path)


def _describe(path: Path, root: Path, problem: str | None) -> PhotoFile:
    file = PhotoFile(path=_as_text(path), name=_as_text(path.relative_to(root).as_posix()))
    problem = problem or _missing_reader(path)
    if problem is None and file.path != str(path):
        problem = "the name is not valid UTF-8 (rename it)"
    if problem is not None:
        return msgspec.structs.replace(file, problem=problem)
    try:
        status = path.stat()
        if not stat.S_ISREG(status.st_mode):
            return msgspec.structs.replace(file, problem="not a regular file (copy it into one)")
        # A refusal found here is part of the file's identity, so reuse forgets it once it ends.
        path.open("rb").close()
    except OSError as error:
        return msgspec.structs.replace(file, problem=_cannot_open(error))
    return msgspec.structs.replace(
        file, size=status.st_size, mtime_ns=status.st_mtime_ns, ctime_ns=status.st_ctime_ns
    )


def _missing_reader(path: Path) -> str | None:
    if path.suffix.lower() in RAW_SUFFIXES:
        return "RAW files cannot be read (export it as JPEG or TIFF)"
    if path.suffix.lower() in VIDEO_SUFFIXES:
        return "videos cannot be read (save its frames as JPEG, for instance with ffmpeg)"
    return None


def _shot(path: Path) -> tuple[Path, str]:
    return path.parent, path.stem.lower()


def _cannot_open(error: OSError) -> str:
    return f"cannot be opened: {error.strerror} (check its permissions and its drive)"


def _as_text(path: str | Path) -> str:
    return os.fsencode(path).decode(errors="backslashreplace")
