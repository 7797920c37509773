"""Replacing an output without losing what a user or another tool has put in its place."""

import itertools
import logging
from pathlib import Path

from slackwater.photos.outputs.layout import KEPT_FOLDER
from slackwater.storage.files import Files, publish

_log = logging.getLogger("slackwater.outputs")


def update(files: Files, path: Path, data: bytes) -> None:
    """Writes `data` atomically, unless the file has these bytes already."""
    if not (path.is_file() and path.stat().st_size == len(data) and path.read_bytes() == data):
        publish(files, path, data)


def update_keeping_foreign_file(
    files: Files, path: Path, data: bytes, header_prefix: bytes
) -> None:
    """Updates a file at the top of the project. If we wrote it, it starts with `header_prefix`.

    A file that starts otherwise is foreign (the user's), and is first moved to `sparse-kept`.
    """
    if path.is_file():
        head = bytes(files.read(path)[: len(header_prefix)])
        if head and head != header_prefix:
            move_to_kept(files, path.parent, path)
    update(files, path, data)


def move_to_kept(files: Files, project: Path, path: Path) -> None:
    """Moves a file or folder that is not ours to a free name in `sparse-kept`, with a warning."""
    kept = project / KEPT_FOLDER
    targets = (kept / f"{path.stem}-{copy}{path.suffix}" for copy in itertools.count(1))
    target = next(each for each in targets if not each.exists())
    files.make_folder(kept)
    files.rename(path, target)
    files.sync_folder(kept)
    _log.warning("%s was not as Slackwater wrote it; it is now %s", path, target)
