"""Accounting for every file: it gave a photo of a model, or there is a reason why not."""

from collections.abc import Mapping
from typing import NamedTuple

from slackwater.kinds.campaign.results import Entries
from slackwater.kinds.features.results import Features
from slackwater.kinds.photos.results import Photo, Skipped


class Account(NamedTuple):
    photos: dict[str, Photo]
    """Those that reached the mapper, by digest."""
    skipped: dict[str, str]
    """By name, why each of the others did not."""
    suspect: dict[str, str]
    forgotten: list[str]


def account(
    entries: Entries,
    triaged: Mapping[str, Photo | Skipped],
    extracted: Mapping[str, Features | Skipped],
) -> Account:
    photos: dict[str, Photo] = {}
    skipped = {entry.name: entry.reason for entry in entries.values() if entry.role == "skipped"}
    for photo in triaged.values():
        if isinstance(photo, Skipped):
            skipped[photo.name] = photo.reason
        elif isinstance(features := extracted[photo.digest], Skipped):
            skipped[photo.name] = features.reason
        elif photos.setdefault(photo.digest, photo) is not photo:
            skipped[photo.name] = f"a copy of {photos[photo.digest].name}"
    suspect = {photo.name: ", ".join(photo.doubts) for photo in photos.values() if photo.doubts}
    forgotten = [entry.name for entry in entries.values() if entry.role == "forgotten"]
    forgotten += [e.frame_name(frame) for e in entries.values() for frame in e.forgotten_frames]
    return Account(photos, skipped, suspect, sorted(forgotten))
