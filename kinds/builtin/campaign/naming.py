"""Names and scan sets: unique, stable, and relative to the input folder where there is one."""

import itertools
from collections import defaultdict
from collections.abc import Iterable, Mapping
from pathlib import PurePath, PurePosixPath
from typing import NamedTuple

from msgspec.structs import replace

from slackwater.kinds.builtin.campaign.inputs import Given, lies_in, relative
from slackwater.kinds.builtin.campaign.recognition import Recognised, last_path
from slackwater.kinds.builtin.campaign.results import DEVELOPED_FOLDER, Entries, Entry


class Label(NamedTuple):
    name: str
    scan_set: str


def label(
    previous: Entries, recognised: Recognised, given: Given, scan_set: str | None
) -> dict[str, Label]:
    """For each file that is there. `scan_set` is that of the new ones, if the user names one."""
    origins, absent = recognised
    known = {path: previous[origin] for path, origin in origins.items() if origin is not None}
    labels = {
        path: Label(entry.name, entry.scan_set)
        for path, entry in known.items()
        if PurePath(path).name == PurePath(last_path(origins[path] or "", entry)).name
    }
    # Other tools can find the images by their names only if one folder holds them all.
    if not absent and len(given.folders) == 1 and not given.files:
        (folder,) = given.folders
        if all(lies_in(path, folder) for path in origins):
            labels = {path: Label(relative(path, folder), labels[path].scan_set) for path in labels}

    unnamed = defaultdict(list)
    for path in sorted(origins.keys() - labels.keys()):
        unnamed[given.folder_of(path) or str(PurePath(path).parent)].append(path)
    names = {entry.name for entry in absent.values()} | {name for name, _ in labels.values()}
    sets = {entry.scan_set for entry in (*absent.values(), *known.values())}
    root, settled = given.common_folder(), dict(labels)
    for folder, paths in unnamed.items():
        tails = {path: relative(path, folder) for path in paths}
        if (sibling := _sibling(folder, settled)) is not None:
            prefix, own_set = sibling.name, scan_set or sibling.scan_set
        else:
            own_set = scan_set or _unique(PurePath(folder).name or "card", sets)
            prefix = relative(folder, root) if root and lies_in(folder, root) else ""
            if any(_joined(prefix, tail) in names for tail in tails.values()):
                prefix = own_set
        for path, tail in tails.items():
            name = _unique(_joined(prefix, tail), names)
            labels[path] = Label(name, known[path].scan_set if path in known else own_set)
    return labels


def name_images(entries: Entries) -> Entries:
    """Gives each photo that will be developed the name of its image."""
    # The folder may lie on a drive that ignores case.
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


def plainest_first(entry: Entry) -> tuple[int, str]:
    """Orders `a.jpg` before `a copy.jpg` and `backup/a.jpg`."""
    return entry.name.count("/"), entry.name.rpartition(".")[0]


def _sibling(folder: str, labels: Mapping[str, Label]) -> Label | None:
    """How the known files of a folder are labelled: the start of their names, and their set."""
    for path, (name, scan_set) in labels.items():
        if lies_in(path, folder) and f"/{name}".endswith(f"/{relative(path, folder)}"):
            return Label(name.removesuffix(relative(path, folder)).rstrip("/"), scan_set)
    return None


def _joined(prefix: str, tail: str) -> str:
    return f"{prefix}/{tail}" if prefix else tail


def _unique(name: str, taken: set[str]) -> str:
    """Takes the first free variant."""
    if name in taken:
        name = next(variant for variant in _variants(name) if variant not in taken)
    taken.add(name)
    return name


def _variants(name: str) -> Iterable[str]:
    yield name
    suffix = PurePosixPath(name).suffix
    for number in itertools.count(2):
        yield f"{name.removesuffix(suffix)}-{number}{suffix}"
