"""What the user has told a project: its photos, the choices about them, and its options.

None of that can be computed again, so it is stored in records, and each part twice. The entries
(one for each known file) are in the campaign task's results and in a record of their own. The rest
is a `ProjectState`, in two equal records.
"""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import anyio.to_thread
import msgspec

from slackwater.actors.client.runtime import Runtime
from slackwater.actors.client.task import Task
from slackwater.actors.terms.tasks import TaskError
from slackwater.errors import DataError, UsageError
from slackwater.kinds.builtin.photo_list.results import Entries, Entry
from slackwater.photos.options import Options
from slackwater.photos.pipeline import CAMPAIGN
from slackwater.photos.state import records
from slackwater.photos.state.keys import RECORD_MARK, digest_of, prefix_of
from slackwater.photos.state.resuming import finish
from slackwater.photos.state.snapshot import ProjectSnapshot, TaskSnapshot

STAGE = "memory"
"""Stands for the stage in the keys of the state's records, as stored projects have them."""


class ProjectState(msgspec.Struct, frozen=True, kw_only=True):
    """The newest stored state is the project's, so a call takes effect when it writes one."""

    options: Options
    request: str
    """A digest of the last call's photos and choices, by which a repeated call is recognised."""
    campaign: int
    """The id of the task that computed the entries."""
    record: int
    """The id of the entries' record, on which the pipeline's stages depend."""
    digest: str
    """The digest of the entries."""


@dataclass(frozen=True)
class LoadedState:
    """A state with its entries. While it is held, its handles keep a prune from its tasks."""

    state: ProjectState
    entries: Entries
    entries_record: Task
    campaign: Task | None
    """None if the task has been pruned."""
    state_records: Sequence[Task]

    @property
    def id(self) -> int:
        """The id of the state's last record."""
        return self.state_records[-1].id


async def load(runtime: Runtime) -> LoadedState | None:
    """The project's state, or None if it has none. A damaged part is read from its other copy."""
    newest = await records.newest(runtime, prefix_of(STAGE))
    if newest is None:
        return None
    state = await _read_state(runtime, newest)
    try:
        record = await finish(runtime, state.record)
    except (TaskError, UsageError) as error:
        intact = await _intact_campaign(runtime, state)
        if intact is None:
            raise damage_error(runtime, error) from error
        return await save(runtime, intact, state.request, state.options, replaces=newest.id)
    campaign = None
    with suppress(DataError, UsageError):
        campaign = await runtime.task(state.campaign)
    return LoadedState(state, await record.result(Entry), record, campaign, [newest])


async def save(
    runtime: Runtime, campaign: Task, request: str, options: Options, *, replaces: int
) -> LoadedState:
    """Makes a campaign's entries the project's. `replaces` is the current state's id, or 0."""
    entries = await campaign.result(Entry)
    digest = await anyio.to_thread.run_sync(digest_of, entries)
    record = await records.write(runtime, prefix_of(CAMPAIGN), digest, entries)
    state = ProjectState(
        options=options, request=request, campaign=campaign.id, record=record.id, digest=digest
    )
    copies = await _write_state(runtime, state, replaces)
    return LoadedState(state, entries, record, campaign, copies)


async def save_options(runtime: Runtime, current: LoadedState, options: Options) -> LoadedState:
    if options == current.state.options:
        return current
    state = msgspec.structs.replace(current.state, options=options)
    copies = await _write_state(runtime, state, current.id)
    return replace(current, state=state, state_records=copies)


async def revert(runtime: Runtime, current: LoadedState, earlier: LoadedState | None) -> None:
    """Makes an earlier state the newest again. None stands for a project without photos."""
    if earlier:
        await _write_state(runtime, earlier.state, current.id)
    else:
        no_entries = await records.write(runtime, prefix_of(CAMPAIGN), "empty", {})
        await save(runtime, no_entries, "", Options(), replaces=current.id)


def newest_copies(snapshot: ProjectSnapshot) -> list[TaskSnapshot]:
    """The records of the newest state: two, or one if the second has not been submitted."""
    tasks = snapshot.of_stage(STAGE)
    if not tasks:
        return []
    prefix = tasks[0].key.partition(RECORD_MARK)[0]
    return [task for task in tasks if task.key.startswith(prefix)]


def damage_error(runtime: Runtime, cause: object) -> DataError:
    return DataError(
        f"{runtime.project}: its record of the photos and options is damaged ({cause}); "
        "restore the project from a backup, or give the photos to a new one"
    )


async def _write_state(runtime: Runtime, state: ProjectState, replaces: int) -> list[Task]:
    # With `replaces` in the key, a state that equals an older one still gets the newest records.
    prefix = f"{prefix_of(STAGE)}{digest_of((state, replaces))}/"
    return [await records.write(runtime, prefix, copy, {"": state}) for copy in ("a", "b")]


async def _read_state(runtime: Runtime, newest: Task) -> ProjectState:
    try:
        return await records.read_value(runtime, newest.id, ProjectState)
    except TaskError as error:
        for copy in newest_copies(await ProjectSnapshot.take(runtime.project)):
            with suppress(TaskError):
                return await records.read_value(runtime, copy.id, ProjectState)
        raise damage_error(runtime, error) from error


async def _intact_campaign(runtime: Runtime, state: ProjectState) -> Task | None:
    """The state's campaign task, unless it has been computed again from files that have changed."""
    with suppress(TaskError, UsageError):
        campaign = await finish(runtime, state.campaign)
        if digest_of(await campaign.result(Entry)) == state.digest:
            return campaign
    return None
