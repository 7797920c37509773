"""Finding the working copies with which a call's changed files are compared."""

from collections.abc import Mapping
from contextlib import suppress

from slackwater.actors.client.runtime import Runtime
from slackwater.errors import DataError
from slackwater.kinds.builtin.campaign.recognition import last_path
from slackwater.kinds.builtin.campaign.results import Entries
from slackwater.kinds.builtin.photos.results import Photo, Skipped
from slackwater.photos.state.stored_stages import StoredStages


async def to_compare(
    runtime: Runtime, remembered: Entries, found: Mapping[str, Photo | Skipped]
) -> dict[str, str]:
    """Their paths by photo digest: none if no photo was overwritten, and otherwise all.

    The others show whether a likeness is special, or common as on a tripod.
    """
    digests = {photo.digest for photo in found.values() if isinstance(photo, Photo)}
    photos = {key: e.photo for key, e in remembered.items() if e.photo}
    plain = {key: photo.digest for key, photo in photos.items() if not photo.needs_developing}
    if not any(
        digest not in digests and last_path(key, remembered[key]) in found
        for key, digest in plain.items()
    ):
        return {}

    wanted, paths = set(plain.values()), dict[str, str]()
    for triage in (await StoredStages.read(runtime)).of("photos"):
        if triage.state == "done" and len(paths) < len(wanted):
            with suppress(DataError):  # then the tags have to tell
                results = await (await runtime.task(triage.id)).result(Photo | Skipped)
                for photo in results.values():
                    if isinstance(photo, Photo) and photo.working_copy and photo.digest in wanted:
                        file = runtime.project / "assets" / photo.working_copy.asset.digest
                        paths.setdefault(photo.digest, str(file))
    return paths
