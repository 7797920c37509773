"""Checking the choice of masks against a call's photos, before anything is computed."""

import logging
import os
from collections.abc import Collection
from pathlib import Path, PurePath

from slackwater.errors import UsageError
from slackwater.kinds.builtin.importing.derived_files import holds_masks
from slackwater.kinds.builtin.importing.mask_search import MaskChoice, MaskSearch
from slackwater.kinds.builtin.importing.scan import PhotoFile, describe_file
from slackwater.kinds.builtin.photo_list.given_paths import lies_in
from slackwater.kinds.builtin.photo_list.results import Entries

_log = logging.getLogger("slackwater.photos.reconstruction")


def check_new_choice(choice: str, given: Collection[str], photos: Collection[str]) -> None:
    """Refuses a folder that masks none of the `photos`. `given` has the call's paths."""
    if not os.path.exists(choice):  # noqa: PTH110 (never raises)
        raise UsageError(f"{choice}: no such folder of masks (check the path)")
    if any(lies_in(path, choice) for path in given):
        raise UsageError(
            f"{choice} holds the photos: give the masks a folder of their own, or name them "
            "NAME.mask.png and leave out --masks"
        )
    if photos and not any(map(MaskSearch(choice).find, photos)):
        raise UsageError(_names_no_photo(choice, min(photos)))


def mask_files(choice: MaskChoice, photos: Collection[str], known: Entries) -> list[PhotoFile]:
    """The masks of the photos at these paths, and of those in the `known` photo list.

    Warns of masks that the user may wrongly believe to be read.
    """
    if choice is False:
        return []
    search = MaskSearch(choice)
    found = {path: mask for path in {*photos, *known} if (mask := search.find(path))}
    files = [describe_file(Path(path)) for path in sorted({mask.path for mask in found.values()})]
    for file in files:
        if file.problem:
            raise UsageError(f"{file.path}: {file.problem}")

    remembered = (known[path].masks for path in photos if path in known and path not in found)
    folders = {masks.file.folder for masks in remembered if masks and masks.file}
    for folder in sorted({choice} if choice else folders):
        if not os.path.exists(folder):  # noqa: PTH110
            _log.warning(
                "%s is not there; going on with the masks that the project knows "
                "(--no-masks drops them)",
                folder,
            )
    if not choice:
        _warn_of_unused_folders(search, photos, {mask.folder for mask in found.values()})
    return files


def _warn_of_unused_folders(search: MaskSearch, photos: Collection[str], used: set[str]) -> None:
    one_per_folder = {PurePath(path).parent: path for path in sorted(photos, reverse=True)}
    examples = {search.expected_folder(path): path for path in one_per_folder.values()}
    for folder, example in examples.items():
        if folder is None or str(folder) in used:
            continue
        if MaskSearch(str(folder)).find(example) and not holds_masks(folder):
            _log.warning(
                "%s is not used for masks, as its files look like photos (give it as "
                "--masks if they are masks)",
                folder,
            )
        # A folder of photos may have any name.
        elif not any(lies_in(path, str(folder)) for path in one_per_folder.values()):
            _log.warning("%s", _names_no_photo(str(folder), example))


def _names_no_photo(folder: str, example: str) -> str:
    photo = PurePath(example)
    return (
        f"{folder} has no mask for any photo (that of {photo.name} is {photo.name}.png or "
        f"{photo.stem}.png, in the same subfolder as the photo)"
    )
