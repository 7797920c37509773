"""What a file's or folder's name says: that it may be or hold a photo, or only goes with one."""

import os
import re
from collections.abc import Collection
from pathlib import Path

PHOTO_SUFFIXES = frozenset(
    {".jpg", ".jpeg", ".jpe", ".jfif", ".mpo", ".png", ".tif", ".tiff", ".webp"}
    | {".heic", ".heif", ".hif"}
)
RAW_SUFFIXES = frozenset(
    {".3fr", ".arw", ".cr2", ".cr3", ".crw", ".dng", ".erf", ".gpr", ".iiq", ".kdc", ".mef", ".mos"}
    | {".mrw", ".nef", ".nrw", ".orf", ".pef", ".raf", ".raw", ".rw2", ".rwl", ".srw", ".x3f"}
    | {".dcr", ".fff", ".sr2", ".srf"}
)
VIDEO_SUFFIXES = frozenset(
    {".3gp", ".avi", ".m2ts", ".m4v", ".mkv", ".mov", ".mp4", ".mpg", ".mts", ".webm", ".wmv"}
    | {".mpeg", ".mxf"}
)
# These cannot be read, but were meant as photos, and so are named.
_FOREIGN_SUFFIXES = frozenset({".avif", ".bmp", ".jxl"})
_SUFFIXES = PHOTO_SUFFIXES | RAW_SUFFIXES | VIDEO_SUFFIXES | _FOREIGN_SUFFIXES
_SIDECAR_SUFFIXES = frozenset(
    {".aae", ".db", ".dop", ".ini", ".json", ".lrf", ".lrv", ".mrk", ".pp3", ".srt", ".thm"}
    | {".txt", ".wav", ".xml", ".xmp"}
)
_THUMBNAIL_MARK = re.compile(r"^thumb(nail)?[-_.]|[-_.]thumb(nail)?$")

# A Live Photo's three seconds take a few MiB. A larger video is no clip, and the photo its poster.
MAX_CLIP_BYTES = 16 * 2**20

# Where cameras and file managers keep previews, and systems their own files. In lower case.
_PASSED_OVER_FOLDERS = frozenset(
    {"thumbnail", "thumbnails", "thumbs", "thmbnl", "thm", "@eadir", "__macosx"}
    | {"#recycle", "$recycle.bin", "lost+found", "system volume information"}
)
# A project may have been made in a folder of photos, or beside its `images` as COLMAP has them.
_PHOTO_FOLDERS_OF_PROJECT = frozenset({"images", "dcim"})


def may_be_photo(path: Path) -> bool:
    return path.suffix.lower() in _SUFFIXES


def may_hold_photos(folder: str, *, in_project: bool) -> bool:
    return folder in _PHOTO_FOLDERS_OF_PROJECT if in_project else folder not in _PASSED_OVER_FOLDERS


def without_companions(paths: Collection[str]) -> list[str]:
    """A shell's `*` gives sidecars, thumbnails and clips along with their photos."""
    files = [Path(path) for path in paths if os.path.isfile(path)]  # noqa: PTH113 (never raises)
    sidecars = {path for path in files if path.suffix.lower() in _SIDECAR_SUFFIXES}
    companions = sidecars | companions_among(set(files) - sidecars)
    companions |= {path for path in map(Path, paths) if path.name.lower() in _PASSED_OVER_FOLDERS}
    return [path for path in paths if Path(path) not in companions] or list(paths)


def companions_among(files: Collection[Path]) -> set[Path]:
    """The thumbnails and short videos that lie beside a photo of their name, and add nothing."""
    videos = {path for path in files if path.suffix.lower() in VIDEO_SUFFIXES}
    marked = {path for path in files if _THUMBNAIL_MARK.search(path.stem.lower())} - videos
    if not videos and not marked:
        return set()
    shots = {_shot(path) for path in files if path not in videos and path not in marked}
    clips = {path for path in videos if _is_short(path)}
    return {path for path in clips | marked if _shot(path) in shots}


def _shot(path: Path) -> tuple[Path, str]:
    return path.parent, _THUMBNAIL_MARK.sub("", path.stem.lower())


def _is_short(video: Path) -> bool:
    try:
        return video.stat().st_size <= MAX_CLIP_BYTES
    except OSError:
        return False  # the scan names it
