"""Matching the files on disk to the entries of the previous photo list.

An entry is "remembered" if its role is used or forgotten. It is "lost" if no file has its digest
any more. A file's "origin" is the key of its earlier entry. A file is "given" if the user passed
it, or a folder above it, to this run.
"""

from collections import Counter, defaultdict
from collections.abc import Mapping
from typing import NamedTuple

from slackwater.kinds.builtin.photo import Photo, Skipped
from slackwater.kinds.builtin.photo_list.edit_detection import EditDetector
from slackwater.kinds.builtin.photo_list.given_paths import GivenPaths
from slackwater.kinds.builtin.photo_list.results import Entries, Entry

FoundFiles = Mapping[str, Photo | Skipped]


class Recognition(NamedTuple):
    origins: dict[str, str | None]
    """Maps each present file to the key of its earlier entry, or to None if the file is new."""
    absent: Entries
    """Remembered photos whose files are gone or overwritten."""


def recognise(previous: Entries, found: FoundFiles, given: GivenPaths) -> Recognition:
    """Matches files to earlier entries by content, or else as edits of the photo at their path.

    `found` holds the files on disk: those that were `given` now, and those known from earlier runs.
    """
    remembered = {key: e for key, e in previous.items() if e.role in ("used", "forgotten")}
    origins, lost = _recognise_by_digest(previous, remembered, found, given)
    for path, key in _recognise_edits(remembered, lost, found, origins).items():
        origins[path] = key
        del lost[key]

    absent, unusable = {}, {key: e for key, e in previous.items() if key not in remembered}
    for key, entry in lost.items():
        current = found.get(key)
        if current is None:
            absent[key] = entry
        elif _is_unreachable(current):
            absent[key] = entry
            del origins[key]  # a file that cannot be opened may well be unchanged
        elif entry.role == "used" and entry.photo and _is_unusable(entry.photo):
            unusable[key] = entry
        elif key not in given and origins[key] is None:
            absent[key] = entry
            del origins[key]  # another file has that path now, and the user did not give it
        elif entry.photo:
            absent[f"{key}/{entry.photo.digest}"] = entry  # a key that no file's path can equal

    # `unusable` holds the earlier entries that gave the model no photo, such as a truncated file.
    # The file now at such an entry's path may be a repaired copy, so it inherits the name and scan
    # set. But if that whole scan set is absent, another memory card is mounted at the same path.
    absent_sets = {entry.scan_set for entry in absent.values()}
    absent_sets -= _recognised_scan_sets(remembered, origins)
    for key, entry in unusable.items():
        if key not in origins or origins[key] is not None:
            continue
        if entry.scan_set not in absent_sets or (entry.photo and _is_unchanged(entry, found[key])):
            origins[key] = key
        elif key not in given:
            del origins[key]
    return Recognition(origins, absent)


def last_path(key: str, entry: Entry) -> str:
    """The path that an entry's file last had. An overwritten photo's key is `path/digest`."""
    return key.removesuffix(f"/{entry.photo.digest}") if entry.photo else key


def _recognise_by_digest(
    previous: Entries, remembered: Entries, found: FoundFiles, given: GivenPaths
) -> tuple[dict[str, str | None], Entries]:
    """Returns each file's origin (None unless its digest is known), and the lost entries."""
    origins: dict[str, str | None] = dict.fromkeys(found)
    paths_by_digest = defaultdict(list)
    for path, photo in found.items():
        if isinstance(photo, Photo):
            paths_by_digest[photo.digest].append(path)

    unmoved = {
        key for key, e in remembered.items() if e.photo and key in paths_by_digest[e.photo.digest]
    }
    origins.update(zip(unmoved, unmoved, strict=True))
    lost = {}
    for key, entry in remembered.items():
        if key in unmoved and key in given:
            continue
        equal_files = paths_by_digest[entry.photo.digest] if entry.photo else []
        unclaimed = [path for path in equal_files if origins[path] is None]
        # If the user gives a new copy of a known file, but not that file, the copy takes over the
        # entry. The known file is often on a memory card that will soon be wiped.
        given_copy = next((path for path in unclaimed if path in given), None)
        if given_copy is not None and key in unmoved and given_copy not in previous:
            origins[given_copy], origins[key] = key, None
        elif unclaimed and key not in unmoved:
            origins[given_copy or unclaimed[0]] = key
        elif key not in unmoved:
            lost[key] = entry
    return origins, lost


def _recognise_edits(
    remembered: Entries, lost: Entries, found: FoundFiles, origins: Mapping[str, str | None]
) -> dict[str, str]:
    """Maps each file that is an edit of the lost photo at its path to that photo's key."""
    edits = EditDetector(
        [entry.photo for entry in remembered.values() if entry.photo],
        [photo for photo in found.values() if isinstance(photo, Photo)],
    )
    edited = {}
    # For each scan set: its files that look like edits, minus those that look like other shots.
    edits_minus_others: Counter[str] = Counter()
    for key, entry in lost.items():
        if (path := last_path(key, entry)) not in found:
            continue
        if origins[path] is None and _is_same_photo(entry, found[path], edits):
            edited[path] = key
            edits_minus_others[entry.scan_set] += 1
        else:
            edits_minus_others[entry.scan_set] -= 1
    # If no file of a scan set is unchanged and most are other shots, another memory card is mounted
    # at the same path. The few files that look like edits then do so by chance.
    present_sets = _recognised_scan_sets(remembered, origins)
    return {
        path: key
        for path, key in edited.items()
        if lost[key].scan_set in present_sets or edits_minus_others[lost[key].scan_set] >= 0
    }


def _recognised_scan_sets(remembered: Entries, origins: Mapping[str, str | None]) -> set[str]:
    """The scan sets of which some photo has been found again."""
    return {remembered[key].scan_set for key in origins.values() if key is not None}


def _is_same_photo(entry: Entry, current: Photo | Skipped, edits: EditDetector) -> bool:
    if entry.photo and isinstance(current, Photo):
        return edits.is_edit(entry.photo, current)
    return _is_unchanged(entry, current) and not _is_unreachable(current)


def _is_unchanged(entry: Entry, current: Photo | Skipped) -> bool:
    """Whether the digests are equal. Two files that are not photos count as equal."""
    if isinstance(current, Photo):
        return entry.photo is not None and entry.photo.digest == current.digest
    return entry.photo is None


def _is_unreachable(current: Photo | Skipped) -> bool:
    """Whether the file could not be opened."""
    return isinstance(current, Skipped) and current.unreachable


def _is_unusable(photo: Photo) -> bool:
    """Whether a photo is truncated. A truncated video is usable, since it still gives frames."""
    return photo.truncated and photo.form != "video"
