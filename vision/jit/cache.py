"""A disk cache of compiled kernels. A damaged file or unwritable folder costs only compile time.

numba's own cache raises if no folder can be written or a file is truncated, runs machine code
without checking it, overlooks changes in the other files that a kernel calls, and loads the whole
compiler first: SciPy and 200 other modules in every worker. This cache replaces it, with one
checksummed file for each signature and no index.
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

from slackwater.vision.jit.dependencies import code_fingerprint

CHECKSUM_BYTES = hashlib.sha256().digest_size

_log = logging.getLogger("slackwater.compiling")


class _Folder(NamedTuple):
    path: Path
    is_fallback: bool
    """A fallback folder may lie where other users can write, so it is used only if private."""

    def is_trusted(self) -> bool:
        return not self.is_fallback or _is_private(self.path)

    def create(self) -> None:
        self.path.mkdir(0o700 if self.is_fallback else 0o777, parents=True, exist_ok=True)


class CodeCache:
    """Implements the `_cache` of a numba dispatcher that compiles `function` with `options`."""

    def __init__(self, function: Callable[..., Any], options: object) -> None:
        source = Path(function.__code__.co_filename)
        self._function = function
        self._name = f"{source.stem}.{function.__name__}"
        self.cache_path = Path(numba.config.CACHE_DIR or source.parent / "__pycache__")
        # Hash the source now, since the file may be replaced before the function is first called.
        self._identity = (
            hashlib.sha256(source.read_bytes()).digest(),
            function.__code__.co_firstlineno,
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
        # The code is hashed here, and not in `__init__`, which runs before any subroutine that is
        # defined below its kernel exists.
        code = code_fingerprint(self._function)
        types = [str(argument) for argument in signature]
        key = repr((self._identity, code, types, codegen.magic_tuple()))
        return f"{self._name}-{hashlib.sha256(key.encode()).hexdigest()[:32]}.nbc"

    def _folders(self) -> Iterator[_Folder]:
        yield _Folder(self.cache_path, is_fallback=False)
        for path in _fallback_paths():
            # Resolve links in the parents once, so that the folder that is checked is the one used.
            yield _Folder(Path(os.path.realpath(path.parent), path.name), is_fallback=True)


def _fallback_paths() -> Iterator[Path]:
    in_home = Path(user_cache_dir("slackwater", appauthor=False))
    if in_home.is_absolute():  # without a home folder, the path still starts with "~"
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
    """Writes without fsync, since a file that a power cut damages fails its checksum."""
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
