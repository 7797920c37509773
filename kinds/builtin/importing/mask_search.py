"""Finding each photo's mask file, by the conventions of COLMAP, nerfstudio and others.

The mask of `images/day/a.jpg` is `masks/day/a.jpg.png` for COLMAP, and `masks/day/a.png` for
nerfstudio. Other programs put `a.mask.png` or `a_mask.png` beside the photo.
"""

import functools
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Literal, NamedTuple

from slackwater.kinds.builtin.importing.derived_files import (
    MASK_FOLDER,
    PHOTO_FOLDER,
    holds_masks,
    is_marked_as_mask,
    photo_key,
)
from slackwater.kinds.builtin.importing.file_names import may_be_photo
from slackwater.kinds.builtin.importing.scan import read_export_manifest
from slackwater.kinds.builtin.photo_list.results import DEVELOPED_FOLDER

MaskChoice = str | Literal[False] | None
"""A folder of masks, or one mask for all photos. None is the default, and False is no masks."""


class FoundMask(NamedTuple):
    path: str
    folder: str
    """The folder of masks in which the file lies, at any depth."""


class MaskSearch:
    """Looks for masks in the `chosen` place, or by default around the photos.

    It lists each folder only once, and so sees no later change.
    """

    def __init__(self, chosen: str | None) -> None:
        self._chosen = chosen
        self._listing = functools.cache(_listing)
        self._masks_in = functools.cache(self._index)
        self._mask_folder_in = functools.cache(self._find_mask_folder)
        self._has_images = functools.cache(self._find_images)
        self._holds_masks = functools.cache(holds_masks)
        self._exported_to = functools.cache(read_export_manifest)

    def find(self, photo: str) -> FoundMask | None:
        if self._chosen and os.path.isfile(self._chosen):  # noqa: PTH113 (never raises)
            return FoundMask(self._chosen, self._chosen)
        path = Path(photo)
        for folder, place in self._places(path):
            masks = self._masks_in(place, only_marked=folder == path.parent)
            mask = masks.get(path.name.lower()) or masks.get(path.stem.lower())
            if mask and (self._chosen or folder == path.parent or self._is_users(mask, folder)):
                return FoundMask(str(mask), str(folder))
        return None

    def expected_folder(self, photo: str) -> Path | None:
        """The folder in which a user would expect the photo's mask, whatever it holds."""
        path = Path(photo)
        for above in path.parents:
            folder = self._mask_folder_in(above)
            if folder is None or folder in path.parents or self._exported_to(above):
                continue
            # Farther up, only a folder beside `images` is surely meant for these photos.
            if above in path.parents[:2] or path.relative_to(above).parts[0] == PHOTO_FOLDER:
                return folder
        return None

    def _is_users(self, mask: Path, folder: Path) -> bool:
        """Whether a file is a mask, and not one that an export made for its undistorted image."""
        name = mask.relative_to(folder.parent).as_posix()
        return name not in self._exported_to(folder.parent) and self._holds_masks(folder)

    def _places(self, photo: Path) -> Iterator[tuple[Path, Path]]:
        """Yields each folder of masks, with a subfolder of it that may hold the photo's mask."""
        if self._chosen:
            # The photo's name starts at some folder above it. The longest name is the surest.
            for above in reversed(photo.parents):
                yield Path(self._chosen), Path(self._chosen, photo.parent.relative_to(above))
            return
        yield photo.parent, photo.parent
        for above in photo.parents:
            folder = self._mask_folder_in(above)
            if folder is None or folder in photo.parents:
                continue
            subfolders = photo.parent.relative_to(above).parts
            yield folder, folder.joinpath(*subfolders)
            if subfolders and self._is_mirrored(above / subfolders[0]):
                yield folder, folder.joinpath(*subfolders[1:])

    def _is_mirrored(self, photos: Path) -> bool:
        """Whether the masks beside a folder are for it. If `images` is there, they are for that."""
        return photos.name.lower().startswith(PHOTO_FOLDER) or not self._has_images(photos.parent)

    def _find_images(self, parent: Path) -> bool:
        """Whether a folder has an `images` with files that no project or export has written."""
        ours = {f"{PHOTO_FOLDER}/{DEVELOPED_FOLDER}", *self._exported_to(parent)}
        folders = (each for each in self._listing(parent) if each.name.lower() == PHOTO_FOLDER)
        inside = (path for folder in folders for path in self._listing(folder))
        return any(path.relative_to(parent).as_posix() not in ours for path in inside)

    def _find_mask_folder(self, parent: Path) -> Path | None:
        """`masks`, or else the largest of `masks_2`, `masks_4` and so on."""
        named = (each for each in self._listing(parent) if MASK_FOLDER.fullmatch(each.name))
        folders = filter(os.path.isdir, named)
        return min(folders, key=lambda each: int(each.name.partition("_")[2] or 1), default=None)

    def _index(self, folder: Path, *, only_marked: bool) -> dict[str, Path]:
        """A folder's masks by `photo_key`. Of two files for one photo, a PNG is taken."""
        files = filter(is_marked_as_mask if only_marked else may_be_photo, self._listing(folder))
        pngs_last = sorted(files, key=lambda file: file.suffix.lower() == ".png")
        return {photo_key(file): file for file in pngs_last}


def _listing(folder: Path) -> list[Path]:
    try:
        return sorted(folder.iterdir())
    except OSError:
        return []
