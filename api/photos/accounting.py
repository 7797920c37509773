"""Accounting for every file: it gave a photo of a model, or there is a reason why not."""

from collections.abc import Mapping
from typing import NamedTuple

from slackwater.kinds.builtin.campaign.results import Entries
from slackwater.kinds.builtin.features.results import Features
from slackwater.kinds.builtin.photos.results import Photo, Skipped


class Account(NamedTuple):
    photos: dict[str, Photo]
    """Those that reached the mapper, by digest."""
    skipped: dict[str, str]
    """By name, why a file is in no model."""
    suspect: dict[str, str]
    forgotten: list[str]
    names: dict[str, str]
    """By digest, those under which `photos` are reported."""


def account(
    entries: Entries,
    triaged: Mapping[str, Photo | Skipped],
    extracted: Mapping[str, Features | Skipped],
    left_out: Mapping[str, str],
) -> Account:
    """`left_out` has the mapper's reasons, by digest."""
    photos: dict[str, Photo] = {}
    skipped = {entry.name: entry.reason for entry in entries.values() if entry.role == "skipped"}
    suspect, names = {}, {}
    for key, photo in triaged.items():
        # People know a developed photo by its file's name. A video's frame has only its own.
        name = entries[key].name if key in entries else photo.name
        if isinstance(photo, Skipped):
            skipped[name] = photo.reason
        elif isinstance(features := extracted[photo.digest], Skipped):
            skipped[name] = features.reason
        elif photos.setdefault(photo.digest, photo) is not photo:
            skipped[name] = f"a copy of {photos[photo.digest].name}"
        elif photo.digest in left_out:
            skipped[name] = "; ".join([*photo.doubts, left_out[photo.digest]])
        elif photo.doubts:
            suspect[name] = ", ".join(photo.doubts)
        if isinstance(photo, Photo) and photos.get(photo.digest) is photo:
            names[photo.digest] = name
    forgotten = [entry.name for entry in entries.values() if entry.role == "forgotten"]
    forgotten += [e.frame_name(frame) for e in entries.values() for frame in e.forgotten_frames]
    return Account(photos, skipped, suspect, sorted(forgotten), names)
