"""What an earlier release made of the originals, which stands in for those that are gone.

Only developing and triage read originals. When their revisions rise, they run again on every photo,
but the card may have been wiped long ago. So they get their earlier results as the dependency
`earlier`, by the original's digest, and fall back on those.
"""

from pathlib import Path

import anyio.to_thread

from slackwater.actors.client.runtime import Runtime
from slackwater.actors.client.task import Task
from slackwater.kinds.builtin.develop.job import Develop
from slackwater.kinds.builtin.develop.results import Developed
from slackwater.kinds.builtin.importing.job import ImportImages
from slackwater.kinds.builtin.photo import Photo, Skipped
from slackwater.kinds.builtin.photo_list.results import Entry
from slackwater.kinds.builtin.triage.job import Triage
from slackwater.photos.pipeline import DEVELOPED, PHOTO_LIST, TRIAGE
from slackwater.photos.state import records
from slackwater.photos.state.keys import digest_of, prefix_of
from slackwater.photos.state.snapshot import ProjectSnapshot, read_intact_results
from slackwater.project.status import reading

EARLIER = "earlier"
"""The dependency's name, which also takes the place of a stage's name in its record's key."""


def triage_key_prefix() -> str:
    """The start of the keys of this release's triage tasks, after the stage's name."""
    return f"{ImportImages.revision}.{Develop.revision}.{Triage.revision}-"


async def write_records(runtime: Runtime, triage: Triage) -> dict[str, Task]:
    """A record of the earlier results of each stage that has any, by the stage's name."""
    by_stage = await anyio.to_thread.run_sync(_read, runtime.project, triage)
    return {
        stage: await records.write(runtime, prefix_of(EARLIER), digest_of(results), results)
        for stage, results in by_stage.items()
        if results
    }


def _read(project: Path, triage: Triage) -> dict[str, dict[str, object]]:
    """The newest earlier result for each original, by stage and digest."""
    developed: dict[str, object] = {}
    triaged: dict[str, object] = {}
    with reading(project) as rows:
        snapshot = ProjectSnapshot.from_rows(rows)
        for task in reversed(snapshot.of_stage(TRIAGE)):
            if task.key.startswith(prefix_of(TRIAGE) + triage_key_prefix()):
                continue
            if developing := snapshot.dependency(task, DEVELOPED):
                developed |= read_intact_results(rows, developing.id, Developed | Skipped)
            photo_list = snapshot.dependency(task, PHOTO_LIST)
            # Working copies of another size were made for other options.
            if photo_list and task.job(Triage) == triage:
                entries = read_intact_results(rows, photo_list.id, Entry)
                for path, result in read_intact_results(rows, task.id, Photo | Skipped).items():
                    if path in entries and not entries[path].photo.needs_developing:
                        triaged[entries[path].photo.digest] = result
    return {DEVELOPED: developed, TRIAGE: triaged}
