"""Finding the remembered photos again among the files that are there now."""

from collections import defaultdict
from collections.abc import Mapping
from typing import NamedTuple

from slackwater.kinds.campaign.inputs import Given
from slackwater.kinds.campaign.results import Entries, Entry
from slackwater.kinds.photos.results import Photo, Skipped

Found = Mapping[str, Photo | Skipped]


class Recognised(NamedTuple):
    origins: dict[str, str | None]
    """For each file that is there, the key of the entry that it carries on; None if it is new."""
    absent: Entries
    """Remembered photos whose files are not there."""


def recognise(previous: Entries, found: Found, given: Given) -> Recognised:
    """A photo is known by its content first, and by its place only where that has changed."""
    origins: dict[str, str | None] = dict.fromkeys(found)
    remembered = {key: e for key, e in previous.items() if e.role in ("used", "forgotten")}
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

    absent = {}
    in_place = {remembered[key].scan_set for key in unmoved}
    for key, entry in lost.items():
        now = found.get(key)
        swapped = entry.scan_set not in in_place and _is_another_shot(entry, now)
        if swapped and key in given and entry.photo:
            # Another card lies where this one did. No file can have this key.
            absent[f"{key}/{entry.photo.digest}"] = entry
        elif swapped or now is None or (isinstance(now, Skipped) and now.unreachable):
            absent[key] = entry
            origins.pop(key, None)
        elif origins[key] is None:
            origins[key] = key
    for key in previous.keys() - remembered.keys():
        if key in origins and origins[key] is None:
            origins[key] = key
    return Recognised(origins, absent)


def _is_another_shot(entry: Entry, now: Photo | Skipped | None) -> bool:
    """Editing a photo keeps the time at which it was taken, or drops it."""
    if entry.photo is None or not isinstance(now, Photo):
        return False
    times = {entry.photo.captured_at_s, now.captured_at_s}
    return len(times) == 2 and None not in times
