"""What became of each input file: its photo is in a model, or there is a reason why not."""

from collections.abc import Mapping
from typing import NamedTuple

from slackwater.kinds.builtin.features.results import Features
from slackwater.kinds.builtin.photo import Photo, Skipped
from slackwater.kinds.builtin.photo_list.results import Entries


class PhotoOutcomes(NamedTuple):
    usable: dict[str, Photo]
    """The photos that reached the mapper, by digest."""
    skipped: dict[str, str]
    """Why a file is in no model, by the file's name."""
    suspect: dict[str, str]
    """What triage found wrong with a photo that is in a model all the same, by the photo's name."""
    forgotten: list[str]
    names: dict[str, str]
    """The name under which each usable photo is reported, by digest."""


def collect_outcomes(
    entries: Entries,
    triaged: Mapping[str, Photo | Skipped],
    extracted: Mapping[str, Features | Skipped],
    left_out: Mapping[str, str],
) -> PhotoOutcomes:
    """Combines the photo list's `entries` with the results of triage and feature extraction.

    `left_out` says by digest why the mapper did not register a photo.
    """
    usable: dict[str, Photo] = {}
    skipped = {entry.name: entry.reason for entry in entries.values() if entry.role == "skipped"}
    suspect, names = {}, {}
    for key, photo in triaged.items():
        # Report a developed photo under its original's name. A video's frame has no entry in the
        # photo list, so it goes by the name of its developed image.
        name = entries[key].name if key in entries else photo.name
        if isinstance(photo, Skipped):
            skipped[name] = photo.reason
        elif isinstance(features := extracted[photo.digest], Skipped):
            skipped[name] = features.reason
        elif photo.digest in usable:
            skipped[name] = f"a copy of {usable[photo.digest].name}"
        else:
            usable[photo.digest] = photo
            names[photo.digest] = name
            if photo.digest in left_out:
                skipped[name] = "; ".join([*photo.doubts, left_out[photo.digest]])
            elif photo.doubts:
                suspect[name] = ", ".join(photo.doubts)
    forgotten = [entry.name for entry in entries.values() if entry.role == "forgotten"]
    forgotten += [e.frame_name(frame) for e in entries.values() for frame in e.forgotten_frames]
    return PhotoOutcomes(usable, skipped, suspect, sorted(forgotten), names)


def photos_by_digest(triaged: Mapping[str, Photo | Skipped]) -> dict[str, Photo]:
    """The photos among triage's results. Of two with one digest, the first wins, as in mapping."""
    return {each.digest: each for each in reversed([*triaged.values()]) if isinstance(each, Photo)}
