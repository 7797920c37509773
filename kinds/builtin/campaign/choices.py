"""What the user decides about single photos, by name or by path."""

import os
from collections.abc import Collection, Iterable, Sequence
from pathlib import PurePosixPath

from msgspec.structs import replace

from slackwater.errors import UsageError
from slackwater.kinds.builtin.campaign.inputs import lies_in
from slackwater.kinds.builtin.campaign.results import Entries


def recall(entries: Entries, paths: Iterable[str]) -> Entries:
    """Takes back the forgetting of these files."""
    recalled = {
        path: replace(entry, role="used" if entry.photo else "skipped", forgotten_frames=())
        for path in paths
        if (entry := entries.get(path))
    }
    return entries | recalled


def keep(entries: Entries, wanted: Sequence[str], base: str, present: Collection[str]) -> Entries:
    """A photo whose file is gone cannot be judged again, but can be brought back as it was."""
    kept = {}
    for text in wanted:
        chosen = {path: entries[path] for path in _select(entries, text, base)}
        if not any(
            path in present or entry.kept or entry.role == "forgotten" or entry.forgotten_frames
            for path, entry in chosen.items()
        ):
            raise UsageError(f"{text}: its file is gone (put it back, to --keep it)")
        for path, entry in chosen.items():
            kept[path] = replace(entry, kept=entry.kept or path in present)
    return recall(entries | kept, kept)


def forget(entries: Entries, unwanted: Sequence[str], base: str) -> Entries:
    entries = dict(entries)
    for text in unwanted:
        for path in _select(entries, text, base):
            entry = entries[path]
            if (frame := entry.frame_named(text)) is None:
                entries[path] = replace(entry, role="forgotten", kept=False)
            else:
                frames = tuple(sorted({*entry.forgotten_frames, frame}))
                entries[path] = replace(entry, forgotten_frames=frames)
    return entries


def _select(entries: Entries, text: str, base: str) -> list[str]:
    """The files meant by a name, a file's or folder's path, a scan set, or the end of a name."""
    name = PurePosixPath(text.replace(os.sep, "/")).as_posix()
    place = os.path.normpath(os.path.join(base, text))  # noqa: PTH118
    items = entries.items()
    named = [
        p for p, e in items if name in (e.name, e.image_name) or e.frame_named(text) is not None
    ]
    # An overwritten photo's key lies below the path of the file that has taken its place.
    placed = [place] if place in entries else [path for path in entries if lies_in(path, place)]
    if named and placed and named != placed and PurePosixPath(text).as_posix() == text:
        raise UsageError(
            f"{text}: this is the name of {named[0]}, but in this folder it is {placed[0]} "
            "(give the whole path)"
        )
    if meant := placed or named or [path for path, entry in items if entry.scan_set == text]:
        return meant
    meant = [path for path, entry in items if entry.name.endswith(f"/{name}")]
    if not meant:
        raise UsageError(
            f"{text}: the project has no such photo (give its path, or its name in report.html)"
        )
    if len(meant) > 1:
        first, second = (entries[path].name for path in meant[:2])
        raise UsageError(f"{text}: this could be {first} or {second} (give the whole name)")
    return meant
