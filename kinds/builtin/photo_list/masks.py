"""Noting in each entry what hides parts of its photo: a mask file, its alpha, or both."""

import functools
import hashlib
import os
from collections.abc import Collection
from pathlib import Path

from msgspec.structs import replace

from slackwater.errors import MachineError
from slackwater.kinds.builtin.importing.mask_search import MaskChoice, MaskSearch
from slackwater.kinds.builtin.photo import MaskFile, MaskSources
from slackwater.kinds.builtin.photo_list.results import Entries


def with_masks(entries: Entries, choice: MaskChoice, present: Collection[str]) -> Entries:
    """Brings the entries' masks up to date. `present` holds the paths of the photos that exist."""
    if choice is False:
        return {path: replace(entry, masks=None) for path, entry in entries.items()}
    search, digest_of, updated = MaskSearch(choice), functools.cache(_digest), {}
    own = {path: search.find(path) for path, entry in entries.items() if entry.photo}
    # Only one of a photo's copies is used, and that may not be the one beside the masks.
    of_copies = {e.photo.digest: own[path] for path, e in entries.items() if e.photo and own[path]}
    for path, entry in entries.items():
        if (photo := entry.photo) is None:
            continue
        file = entry.masks.file if entry.masks else None
        if found := own[path] or of_copies.get(photo.digest):
            file = MaskFile(found.path, digest_of(found.path), found.folder, choice is not None)
        elif file and not _outlasts_its_file(file, choice, has_photo=path in present):
            file = None
        alpha = photo.digest if photo.has_alpha else ""
        masks = MaskSources(file, alpha, photo.orientation) if file or alpha else None
        updated[path] = replace(entry, masks=masks)
    # An earlier call may have taken the masks for photos.
    paths = {each.masks.file.path for each in updated.values() if each.masks and each.masks.file}
    for path in paths & entries.keys():
        updated[path] = replace(entries[path], role="passed over", masks=None)
    return entries | updated


def _outlasts_its_file(file: MaskFile, choice: str | None, *, has_photo: bool) -> bool:
    """Whether a mask that the search no longer finds stays, as a photo does whose file is gone.

    It does unless the user has chosen other masks, or has deleted it: then the photo and the folder
    of masks are still there.
    """
    if choice != (file.folder if file.is_chosen else None):
        return False
    is_deleted = has_photo and os.path.isdir(file.folder) and not os.path.lexists(file.path)  # noqa: PTH112
    return not is_deleted


def _digest(path: str) -> str:
    try:
        with Path(path).open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError as error:
        raise MachineError(f"{path}: cannot be read: {error.strerror} (check its drive)") from error
