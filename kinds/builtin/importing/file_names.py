"""Classifying files and folders by name, into possible photos and what to ignore.

A companion is a thumbnail, a mask or a Live Photo's clip, which only accompanies a photo.
"""

import os
import re
from collections import defaultdict
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from slackwater.kinds.builtin.importing.companions import are_thumbnails, is_clip, is_thumbnail
from slackwater.kinds.builtin.importing.derived_files import (
    is_derived_folder,
    is_marked_as_mask,
    photo_key,
)
from slackwater.vision.images.file_types import PHOTO_SUFFIXES, RAW_SUFFIXES, VIDEO_SUFFIXES

# These formats cannot be read. They were meant as photos, so they are reported, not ignored.
_UNSUPPORTED_SUFFIXES = frozenset(
    {".avif", ".bmp", ".insp", ".insv", ".jp2", ".jxl", ".pgm", ".ppm"}
)
_SUFFIXES = PHOTO_SUFFIXES | RAW_SUFFIXES | VIDEO_SUFFIXES | _UNSUPPORTED_SUFFIXES
_SIDECAR_SUFFIXES = frozenset(
    {".aae", ".db", ".dop", ".ini", ".json", ".lrf", ".lrv", ".mrk", ".pp3", ".srt", ".thm"}
    | {".txt", ".wav", ".xml", ".xmp"}
)
_THUMBNAIL_MARK = re.compile(r"^thumb(nail)?[-_.]|[-_.]thumb(nail)?$")

# Folders, in lower case, that hold previews or the files of an operating system.
_SYSTEM_FOLDERS = frozenset(
    {"thmbnl", "@eadir", "__macosx"}
    | {"#recycle", "$recycle.bin", "lost+found", "system volume information"}
)
# Usual names of thumbnail folders. A user may choose one too, so the files' sizes decide.
_THUMBNAIL_FOLDERS = frozenset({"thm", "thumbnail", "thumbnails", "thumbs"})
# Inside a Slackwater project, only these subfolders are searched, since a user may keep photos
# there: COLMAP's usual `images`, and a camera's `DCIM`.
_PHOTO_FOLDERS_OF_PROJECT = frozenset({"images", "dcim"})


def may_be_photo(path: Path) -> bool:
    return path.suffix.lower() in _SUFFIXES


def may_hold_photos(folder: Path, *, in_project: bool = False) -> bool:
    """Whether to search a folder. `in_project` says that its parent is a Slackwater project."""
    name = folder.name.lower()
    if in_project:
        return name in _PHOTO_FOLDERS_OF_PROJECT
    if name in _THUMBNAIL_FOLDERS:
        with suppress(OSError):  # the scan reports what cannot be read
            return not are_thumbnails(filter(may_be_photo, folder.rglob("*")))
    return name not in _SYSTEM_FOLDERS


def without_companions(paths: Collection[str]) -> list[str]:
    """Drops the sidecars, companions and folders without photos that a shell's `*` brings in.

    If that would leave nothing, the user meant these paths, and all are kept.
    """
    files = [Path(path) for path in paths if os.path.isfile(path)]  # noqa: PTH113 (never raises)
    sidecars = {path for path in files if path.suffix.lower() in _SIDECAR_SUFFIXES}
    companions = sidecars | companions_among(set(files) - sidecars)
    folders = [Path(path) for path in paths if os.path.isdir(path)]  # noqa: PTH112 (never raises)
    companions |= {folder for folder in folders if not may_hold_photos(folder)}
    # A `*` would also have named the photos beside a derived folder. Without them, it is meant.
    derived = set(filter(is_derived_folder, folders))
    parents = {path.parent for path in {*files, *folders} - companions - derived}
    companions |= {folder for folder in derived if folder.parent in parents}
    return [path for path in paths if Path(path) not in companions] or list(paths)


def companions_among(files: Collection[Path]) -> set[Path]:
    """The files that only accompany a photo of the same name in their folder."""
    return _masks_among(files) | _thumbnails_and_clips_among(files)


def _masks_among(files: Collection[Path]) -> set[Path]:
    marked = set(filter(is_marked_as_mask, files))
    photos = set(files) - marked if marked else ()
    keys = {(path.parent, key.lower()) for path in photos for key in (path.name, path.stem)}
    return {path for path in marked if (path.parent, photo_key(path)) in keys}


def _thumbnails_and_clips_among(files: Collection[Path]) -> set[Path]:
    videos = {path for path in files if path.suffix.lower() in VIDEO_SUFFIXES}
    candidates = videos | {path for path in files if _THUMBNAIL_MARK.search(path.stem.lower())}
    if not candidates:
        return set()
    photos_of = defaultdict(list)
    for path in filter(may_be_photo, set(files) - candidates):
        photos_of[_folder_and_stem(path)].append(path)
    companions = set()
    for path in candidates:
        is_companion = is_clip if path in videos else is_thumbnail
        with suppress(OSError):  # the scan reports what cannot be read
            if (photos := photos_of[_folder_and_stem(path)]) and is_companion(path, photos):
                companions.add(path)
    return companions


def _folder_and_stem(path: Path) -> tuple[Path, str]:
    return path.parent, _THUMBNAIL_MARK.sub("", path.stem.lower())
