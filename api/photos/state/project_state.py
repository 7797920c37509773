"""What the user has told a project: its photos, the choices about them, and its options.

None of that can be computed again, so it lies in records, and each part of it is stored twice.
"""

from contextlib import suppress
from dataclasses import dataclass

import anyio.to_thread
import msgspec

from slackwater.actors.client.runtime import Runtime
from slackwater.actors.client.task import Task
from slackwater.actors.terms.tasks import TaskError
from slackwater.errors import DataError, UsageError
from slackwater.kinds.builtin.campaign.results import Entries, Entry
from slackwater.photos.options import Options
from slackwater.photos.state import records
from slackwater.photos.state.keys import RECORD_MARK, digest_of, prefix_of
from slackwater.photos.state.stored_stages import StoredStages, finish

STAGE = "memory"


class State(msgspec.Struct, frozen=True, kw_only=True):
    """The newest record of one is the project's. Writing it is what makes a call count."""

    options: Options
    request: str
    """A digest of the last call's photos and choices, by which a repeated call is known."""
    campaign: int
    """The task that gave the entries."""
    record: int
    """The record of the entries. The stages depend on this one."""
    digest: str
    """Of the entries."""


@dataclass(frozen=True)
class Memory:
    state: State
    id: int
    """Of the state's record."""
    entries: Entries
    record: Task
    """Of the entries."""


async def recall(runtime: Runtime) -> Memory | None:
    newest = await records.newest(runtime, prefix_of(STAGE))
    if newest is None:
        return None
    state = await _read_state(runtime, newest)
    try:
        record = await finish(runtime, state.record)
    except (TaskError, UsageError) as error:
        campaign = await _spare_entries(runtime, state, error)
        return await remember(runtime, campaign, state.request, state.options, newest.id)
    return Memory(state, newest.id, await record.result(Entry), record)


async def remember(
    runtime: Runtime, campaign: Task, request: str, options: Options, replaces: int
) -> Memory:
    """Makes a campaign's entries the project's. `replaces` is the id of the memory until now."""
    entries = await campaign.result(Entry)
    digest = await anyio.to_thread.run_sync(digest_of, entries)
    record = await records.write(runtime, prefix_of("campaign"), digest, entries)
    state = State(
        options=options, request=request, campaign=campaign.id, record=record.id, digest=digest
    )
    return Memory(state, await _write_state(runtime, state, replaces), entries, record)


async def with_options(runtime: Runtime, memory: Memory, options: Options) -> Memory:
    if options == memory.state.options:
        return memory
    state = msgspec.structs.replace(memory.state, options=options)
    id = await _write_state(runtime, state, memory.id)
    return Memory(state, id, memory.entries, memory.record)


def copies_of_state(stored: StoredStages) -> list[int]:
    """The records of the newest state."""
    names = {task.id: task.key.partition(RECORD_MARK)[0] for task in stored.of(STAGE)}
    return [id for id, name in names.items() if name == names[max(names)]]


async def _write_state(runtime: Runtime, state: State, replaces: int) -> int:
    prefix = f"{prefix_of(STAGE)}{digest_of((state, replaces))}/"
    copies = [await records.write(runtime, prefix, copy, {"": state}) for copy in "ab"]
    return copies[-1].id


async def _read_state(runtime: Runtime, newest: Task) -> State:
    try:
        return await _state_in(runtime, newest.id)
    except TaskError as error:
        for copy in copies_of_state(await StoredStages.read(runtime)):
            with suppress(TaskError):
                return await _state_in(runtime, copy)
        raise lost(runtime, error) from error


async def _state_in(runtime: Runtime, id: int) -> State:
    return (await (await finish(runtime, id)).result(State))[""]


async def _spare_entries(runtime: Runtime, state: State, cause: Exception) -> Task:
    """The campaign, unless it has been computed again from files that have changed since."""
    with suppress(TaskError, UsageError):
        campaign = await finish(runtime, state.campaign)
        if digest_of(await campaign.result(Entry)) == state.digest:
            return campaign
    raise lost(runtime, cause) from cause


def lost(runtime: Runtime, cause: object) -> DataError:
    return DataError(
        f"{runtime.project}: its record of the photos and options is damaged ({cause}); "
        "restore the project from a backup, or give the photos to a new one"
    )
