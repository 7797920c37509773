"""Applying the user's --keep and --forget, which select photos by name or by path."""

import os
from collections.abc import Collection, Iterable, Sequence
from pathlib import PurePosixPath

from msgspec.structs import replace

from slackwater.errors import UsageError
from slackwater.kinds.builtin.photo_list.given_paths import lies_in
from slackwater.kinds.builtin.photo_list.results import Entries


def unforget(entries: Entries, paths: Iterable[str]) -> Entries:
    """Undoes any forgetting of these files, or of their frames."""
    restored = {
        path: replace(entry, role="used" if entry.photo else "skipped", forgotten_frames=())
        for path in paths
        if (entry := entries.get(path))
    }
    return entries | restored


def keep(entries: Entries, wanted: Sequence[str], base: str, present: Collection[str]) -> Entries:
    """Marks the wanted photos as kept. `present` holds the paths of the files that exist now.

    A kept photo is used even if triage rejects it or it has a twin, and is no longer forgotten. If
    its file is gone, triage cannot run on it again, so keeping it only undoes a `--forget`. `base`
    is the folder at which relative paths start.
    """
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
    return unforget(entries | kept, kept)


def forget(entries: Entries, unwanted: Sequence[str], base: str) -> Entries:
    """Marks the unwanted photos, or single frames of a video, as forgotten."""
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
    """The keys that `text` selects: as a name, a path, a scan set, or the end of a name.

    A relative path starts at the folder `base`.
    """
    name = PurePosixPath(text.replace(os.sep, "/")).as_posix()
    full_path = os.path.normpath(os.path.join(base, text))  # noqa: PTH118
    items = entries.items()
    by_name = [p for p, e in items if e.is_named(name) or e.frame_named(text) is not None]
    # Prefer the exact key. `lies_in` would also match `path/digest`, the key of a photo that the
    # file at this path has overwritten.
    by_path = (
        [full_path]
        if full_path in entries
        else [path for path in entries if lies_in(path, full_path)]
    )
    # A name and a path that select different photos are ambiguous. `./a.jpg` counts as a path.
    if by_name and by_path and by_name != by_path and PurePosixPath(text).as_posix() == text:
        raise UsageError(
            f"{text}: this is the name of {by_name[0]}, but as a path it means {by_path[0]} "
            "(give the whole path)"
        )
    if matches := by_path or by_name or [path for path, entry in items if entry.scan_set == text]:
        return matches
    matches = [path for path, entry in items if entry.name.endswith(f"/{name}")]
    if not matches:
        raise UsageError(
            f"{text}: the project has no such photo (give its path, or its name in report.html)"
        )
    if len(matches) > 1:
        first, second = (entries[path].name for path in matches[:2])
        raise UsageError(f"{text}: this could be {first} or {second} (give the whole name)")
    return matches
