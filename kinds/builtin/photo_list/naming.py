"""Giving each photo a scan set and a unique, stable name, which is normally its relative path."""

import itertools
from collections import defaultdict
from collections.abc import Iterable, Mapping
from pathlib import PurePath, PurePosixPath
from typing import NamedTuple

from msgspec.structs import replace

from slackwater.kinds.builtin.photo_list.given_paths import GivenPaths, lies_in, relative
from slackwater.kinds.builtin.photo_list.recognition import Recognition, last_path
from slackwater.kinds.builtin.photo_list.results import DEVELOPED_FOLDER, Entries, Entry


class PhotoLabel(NamedTuple):
    name: str
    scan_set: str


def assign_labels(
    previous: Entries, recognition: Recognition, given: GivenPaths, scan_set: str | None
) -> dict[str, PhotoLabel]:
    """The name and scan set of each present file. `scan_set` is the user's choice for new files."""
    origins, absent = recognition
    known = {path: previous[origin] for path, origin in origins.items() if origin is not None}
    inherited = _inherited_labels(known, recognition, given)

    unlabelled_by_folder = defaultdict(list)
    for path in sorted(origins.keys() - inherited.keys()):
        unlabelled_by_folder[given.folder_of(path) or str(PurePath(path).parent)].append(path)
    taken_names = {entry.name for entry in absent.values()}
    taken_names |= {label.name for label in inherited.values()}
    taken_sets = {entry.scan_set for entry in (*absent.values(), *known.values())}

    labels, root = dict(inherited), given.common_folder()
    for folder, paths in unlabelled_by_folder.items():
        relative_paths = {path: relative(path, folder) for path in paths}
        if (existing := _prefix_and_scan_set(folder, inherited)) is not None:
            prefix, folder_set = existing
            new_set = scan_set or folder_set
        else:
            # A root folder has no name, and is usually that of a memory card.
            new_set = scan_set or _claim_unique(PurePath(folder).name or "card", taken_sets)
            prefix = relative(folder, root) if root and lies_in(folder, root) else ""
            # If one name collides, the folder's files all go under their scan set's name.
            if any(_joined(prefix, each) in taken_names for each in relative_paths.values()):
                prefix = new_set
        for path, relative_path in relative_paths.items():
            name = _claim_unique(_joined(prefix, relative_path), taken_names)
            labels[path] = PhotoLabel(name, known[path].scan_set if path in known else new_set)
    return labels


def _inherited_labels(
    known: Entries, recognition: Recognition, given: GivenPaths
) -> dict[str, PhotoLabel]:
    """The earlier labels of the known files whose file name is unchanged, by current path."""
    origins, absent = recognition
    labels = {
        path: PhotoLabel(entry.name, entry.scan_set)
        for path, entry in known.items()
        if PurePath(path).name == PurePath(last_path(origins[path] or "", entry)).name
    }
    # If one given folder holds all photos, each name becomes the path relative to that folder.
    # Tools such as COLMAP need that, since they open an image as FOLDER/NAME.
    if not absent and len(given.folders) == 1 and not given.files:
        (folder,) = given.folders
        if all(lies_in(path, folder) for path in origins):
            return {
                path: PhotoLabel(relative(path, folder), labels[path].scan_set) for path in labels
            }
    return labels


def name_images(entries: Entries) -> Entries:
    """Gives each photo that needs developing a unique name for its developed JPEG."""
    # Compare without case, since the images may be written to a case-insensitive drive.
    taken = {entry.name.casefold() for entry in entries.values()}
    taken |= {entry.image_name.casefold() for entry in entries.values()}
    named = {}
    for path, entry in entries.items():
        if entry.photo and entry.photo.needs_developing and not entry.image_name:
            stem = PurePosixPath(DEVELOPED_FOLDER, entry.name).with_suffix("")
            name = next(n for n in _variants(f"{stem}.jpg") if n.casefold() not in taken)
            taken.add(name.casefold())
            named[path] = replace(entry, image_name=name)
    return entries | named


def original_first(entry: Entry) -> tuple[int, str]:
    """A sort key that puts `a.jpg` before `a copy.jpg` and `backup/a.jpg`."""
    return entry.name.count("/"), entry.name.rpartition(".")[0]


def _prefix_and_scan_set(folder: str, labels: Mapping[str, PhotoLabel]) -> tuple[str, str] | None:
    """The name prefix and the scan set of the known files in a folder, if it has any."""
    for path, (name, scan_set) in labels.items():
        if lies_in(path, folder) and f"/{name}".endswith(f"/{relative(path, folder)}"):
            return name.removesuffix(relative(path, folder)).rstrip("/"), scan_set
    return None


def _joined(prefix: str, relative_path: str) -> str:
    return f"{prefix}/{relative_path}" if prefix else relative_path


def _claim_unique(name: str, taken: set[str]) -> str:
    """Finds the first free variant of a name, and adds it to `taken`."""
    if name in taken:
        name = next(variant for variant in _variants(name) if variant not in taken)
    taken.add(name)
    return name


def _variants(name: str) -> Iterable[str]:
    """Yields `a.jpg`, `a-2.jpg`, `a-3.jpg` and so on."""
    yield name
    suffix = PurePosixPath(name).suffix
    for number in itertools.count(2):
        yield f"{name.removesuffix(suffix)}-{number}{suffix}"
