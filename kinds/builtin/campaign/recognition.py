"""Finding the remembered photos again among the files that are there now."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from typing import NamedTuple

from slackwater.kinds.builtin.campaign.edits import EditDetector
from slackwater.kinds.builtin.campaign.inputs import Given
from slackwater.kinds.builtin.campaign.results import Entries, Entry
from slackwater.kinds.builtin.photos.results import Photo, Skipped

Found = Mapping[str, Photo | Skipped]


class Recognised(NamedTuple):
    origins: dict[str, str | None]
    """For each file that is there, the key of the entry that it carries on; None if it is new."""
    absent: Entries
    """Remembered photos whose files are gone or overwritten."""


def recognise(previous: Entries, found: Found, given: Given) -> Recognised:
    """A photo is known by its content, or else as an edit of what lay in its place."""
    remembered = {key: e for key, e in previous.items() if e.role in ("used", "forgotten")}
    origins, lost = _by_content(previous, remembered, found, given)
    for path, key in _by_place(remembered, lost, found, origins).items():
        origins[path] = key
        del lost[key]

    absent, unusable = {}, {key: e for key, e in previous.items() if key not in remembered}
    for key, entry in lost.items():
        now = found.get(key)
        if now is None:
            absent[key] = entry
        elif _is_unreachable(now):
            absent[key] = entry
            del origins[key]
        elif entry.role == "used" and entry.photo and _is_unusable(entry.photo):
            unusable[key] = entry
        elif key not in given and origins[key] is None:
            absent[key] = entry
            del origins[key]  # nobody has asked for what lies there now
        elif entry.photo:
            absent[f"{key}/{entry.photo.digest}"] = entry  # no file can have this key

    # These hold no photo to lose, and pass on only their labels: but not to another card's files.
    unplugged = {entry.scan_set for entry in absent.values()} - _scan_sets(remembered, origins)
    for key, entry in unusable.items():
        if key not in origins or origins[key] is not None:
            continue
        if entry.scan_set not in unplugged or (entry.photo and _is_unchanged(entry, found[key])):
            origins[key] = key
        elif key not in given:
            del origins[key]
    return Recognised(origins, absent)


def last_path(key: str, entry: Entry) -> str:
    """Where a photo's file lay. Once another file has taken that place, its key says more."""
    return key.removesuffix(f"/{entry.photo.digest}") if entry.photo else key


def _by_content(
    previous: Entries, remembered: Entries, found: Found, given: Given
) -> tuple[dict[str, str | None], Entries]:
    """The origins that equal digests show, and the entries whose digest no file has."""
    origins: dict[str, str | None] = dict.fromkeys(found)
    places = defaultdict(list)
    for path, photo in found.items():
        if isinstance(photo, Photo):
            places[photo.digest].append(path)

    unmoved = {key for key, e in remembered.items() if e.photo and key in places[e.photo.digest]}
    origins.update(zip(unmoved, unmoved, strict=True))
    lost = {}
    for key, entry in remembered.items():
        if key in unmoved and key in given:
            continue
        free = [p for p in places[entry.photo.digest] if origins[p] is None] if entry.photo else []
        # A copy that is given now takes over, since the card it came from will soon be wiped.
        place = next((path for path in free if path in given), None)
        if place is not None and key in unmoved and place not in previous:
            origins[place], origins[key] = key, None
        elif free and key not in unmoved:
            origins[place or free[0]] = key
        elif key not in unmoved:
            lost[key] = entry
    return origins, lost


def _by_place(
    remembered: Entries, lost: Entries, found: Found, origins: Mapping[str, str | None]
) -> dict[str, str]:
    """The origins of the files that are edits of what lay at their paths."""
    edits = EditDetector(
        [entry.photo for entry in remembered.values() if entry.photo],
        [photo for photo in found.values() if isinstance(photo, Photo)],
    )
    edited = {}
    votes: Counter[str] = Counter()
    for key, entry in lost.items():
        if (path := last_path(key, entry)) not in found:
            continue
        if origins[path] is None and _carries_on(entry, found[path], edits):
            edited[path] = key
            votes[entry.scan_set] += 1
        else:
            votes[entry.scan_set] -= 1
    # Where no file is unchanged and most are other shots, it is another card, and the rest chance.
    in_place = _scan_sets(remembered, origins)
    return {
        path: key
        for path, key in edited.items()
        if lost[key].scan_set in in_place or votes[lost[key].scan_set] >= 0
    }


def _scan_sets(remembered: Entries, origins: Mapping[str, str | None]) -> set[str]:
    """Those of which some photo has been found again."""
    return {remembered[key].scan_set for key in origins.values() if key is not None}


def _carries_on(entry: Entry, now: Photo | Skipped, edits: EditDetector) -> bool:
    if entry.photo and isinstance(now, Photo):
        return edits.is_edit(entry.photo, now)
    return _is_unchanged(entry, now) and not _is_unreachable(now)


def _is_unchanged(entry: Entry, now: Photo | Skipped) -> bool:
    """Files that are no photos have no digest, and count as equal."""
    if isinstance(now, Photo):
        return entry.photo is not None and entry.photo.digest == now.digest
    return entry.photo is None


def _is_unreachable(now: Photo | Skipped) -> bool:
    return isinstance(now, Skipped) and now.unreachable


def _is_unusable(photo: Photo) -> bool:
    """A video that ends early still gives frames."""
    return photo.truncated and photo.form != "video"
