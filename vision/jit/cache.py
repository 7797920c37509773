"""Compiled code on disk. Whatever happens to a file or folder, it costs only compile time.

numba's own cache raises if no folder can be written or a file is cut short, runs machine code
without checking it, and loads the whole compiler first: SciPy and 200 other modules in every
worker. This one takes its place, with one checksummed file for each signature and no index.
"""

import functools
import hashlib
import logging
import os
import pickle
import stat
import sys
import tempfile
import uuid
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import numba
from numba.core import serialize
from numba.core.compiler import CompileResult
from numba.misc.appdirs import user_cache_dir

CHECKSUM_BYTES = hashlib.sha256().digest_size

_log = logging.getLogger("slackwater.compiling")


class _Folder(NamedTuple):
    path: Path
    is_fallback: bool
    """A fallback may lie where other users can write, so it must prove to be private."""

    def is_trusted(self) -> bool:
        return not self.is_fallback or _is_private(self.path)

    def create(self) -> None:
        self.path.mkdir(0o700 if self.is_fallback else 0o777, parents=True, exist_ok=True)


class CodeCache:
    """What a numba dispatcher asks of its `_cache`. `options` are those that it compiles with."""

    def __init__(self, function: Callable[..., Any], options: object) -> None:
        source = Path(function.__code__.co_filename)
        self._name = f"{source.stem}.{function.__name__}"
        self.cache_path = Path(numba.config.CACHE_DIR or source.parent / "__pycache__")
        # Read now, since the file may be replaced before the function is first called.
        self._origin = (
            hashlib.sha256(source.read_bytes()).digest(),
            function.__module__,
            function.__qualname__,
            function.__code__.co_firstlineno,
            [cell.cell_contents for cell in function.__closure__ or ()],
            options,
            numba.__version__,
            sys.implementation.cache_tag,
        )

    def load_overload(self, signature: Any, context: Any) -> Any:
        name = self._file_name(signature, context.codegen())
        for folder in self._folders():
            with suppress(OSError):
                if folder.is_trusted() and (payload := _read(folder.path / name)):
                    return CompileResult._rebuild(context, *pickle.loads(payload))
        return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        if compiled.library.has_dynamic_globals:
            return  # the code holds addresses of this process
        name = self._file_name(signature, compiled.codegen)
        payload = serialize.dumps(compiled._reduce())
        for folder in self._folders():
            with suppress(OSError):
                folder.create()
                if folder.is_trusted():
                    _write(folder.path / name, payload)
                    return
        _warn_of_no_folder()

    def _file_name(self, signature: Any, codegen: Any) -> str:
        key = repr((self._origin, [str(one) for one in signature], codegen.magic_tuple()))
        return f"{self._name}-{hashlib.sha256(key.encode()).hexdigest()[:32]}.nbc"

    def _folders(self) -> Iterator[_Folder]:
        yield _Folder(self.cache_path, is_fallback=False)
        for path in _fallbacks():
            # Links above it are followed once, so that the folder that is checked is the one used.
            yield _Folder(Path(os.path.realpath(path.parent), path.name), is_fallback=True)


def _fallbacks() -> Iterator[Path]:
    in_home = Path(user_cache_dir("slackwater", appauthor=False))
    if in_home.is_absolute():  # without a home, it keeps its "~"
        yield in_home
    user = "" if sys.platform == "win32" else f"-{os.geteuid()}"
    with suppress(OSError):  # there may be no temporary folder that can be written
        yield Path(tempfile.gettempdir(), f"slackwater-cache{user}")


def _is_private(folder: Path) -> bool:
    """Whether no other user can put a file into the folder, or another folder in its place."""
    if sys.platform == "win32":
        return True  # both fallbacks lie in the user's profile
    shared = stat.S_IWGRP | stat.S_IWOTH
    own = folder.lstat()
    if not stat.S_ISDIR(own.st_mode) or own.st_uid != os.geteuid() or own.st_mode & shared:
        return False
    # In a sticky folder such as /tmp, only an entry's owner can rename it.
    return all(
        above.st_uid in (0, own.st_uid)
        and (not above.st_mode & shared or above.st_mode & stat.S_ISVTX)
        for above in map(Path.lstat, folder.parents)
    )


def _checksum(file: Path, payload: bytes) -> bytes:
    return hashlib.sha256(file.name.encode() + payload).digest()


def _read(file: Path) -> bytes | None:
    content = file.read_bytes()
    checksum, payload = content[:CHECKSUM_BYTES], content[CHECKSUM_BYTES:]
    return payload if checksum == _checksum(file, payload) else None


def _write(file: Path, payload: bytes) -> None:
    """Needs no sync: what a power cut leaves fails its checksum."""
    unfinished = file.with_suffix(f".{uuid.uuid4().hex[:16]}.tmp")
    try:
        unfinished.write_bytes(_checksum(file, payload) + payload)
        unfinished.replace(file)
    finally:
        unfinished.unlink(missing_ok=True)


@functools.cache
def _warn_of_no_folder() -> None:
    _log.warning(
        "Compiled code cannot be stored, so every run compiles it again: "
        "set NUMBA_CACHE_DIR to a writable folder with free space"
    )
