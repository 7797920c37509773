"""Finding the working copies with which an overwritten file is compared, to detect an edit."""

from collections.abc import Mapping
from contextlib import suppress

from slackwater.actors.client.runtime import Runtime
from slackwater.errors import DataError, UsageError
from slackwater.kinds.builtin.photo import Photo, Skipped
from slackwater.kinds.builtin.photo_list.recognition import last_path
from slackwater.kinds.builtin.photo_list.results import Entries
from slackwater.photos.pipeline import TRIAGE
from slackwater.photos.state.snapshot import ProjectSnapshot


async def to_compare(
    runtime: Runtime, known: Entries, found: Mapping[str, Photo | Skipped]
) -> dict[str, str]:
    """The paths of all working copies by photo digest, or nothing if no photo was overwritten.

    `known` is the photo list, and `found` has the files that are there now, by path. All copies are
    needed, because a new file's likeness to the old photo proves no edit if other photos look the
    same too, as on a tripod. Photos that need developing are left out, because the photo list
    already holds a thumbnail of each for this comparison.
    """
    found_digests = {photo.digest for photo in found.values() if isinstance(photo, Photo)}
    undeveloped = {
        key: entry.photo.digest
        for key, entry in known.items()
        if entry.photo and not entry.photo.needs_developing
    }
    is_any_overwritten = any(
        digest not in found_digests and last_path(key, known[key]) in found
        for key, digest in undeveloped.items()
    )
    return await _paths(runtime, set(undeveloped.values())) if is_any_overwritten else {}


async def _paths(runtime: Runtime, digests: set[str]) -> dict[str, str]:
    paths: dict[str, str] = {}
    for triage in (await ProjectSnapshot.take(runtime.project)).done_of_stage(TRIAGE):
        if len(paths) == len(digests):
            break
        # If the task is damaged or has just been pruned, edits are detected by EXIF tags alone.
        with suppress(DataError, UsageError):
            results = await (await runtime.task(triage.id)).result(Photo | Skipped)
            for photo in results.values():
                if not isinstance(photo, Photo) or photo.image_digest not in digests:
                    continue
                if photo.working_copy:
                    file = runtime.project / "assets" / photo.working_copy.asset.digest
                    paths.setdefault(photo.image_digest, str(file))
    return paths
