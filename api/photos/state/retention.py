"""Which of a reconstruction's tasks a project still needs, so that pruning spares them."""

from collections.abc import Iterator
from contextlib import suppress
from typing import TypeVar

from slackwater.actors.client.runtime import Runtime
from slackwater.actors.client.task import Task
from slackwater.errors import DataError
from slackwater.kinds.builtin.campaign.results import Entries, Entry
from slackwater.kinds.builtin.mapping.results import Reconstruction
from slackwater.photos import lineage, pipeline
from slackwater.photos.state import migration, project_state
from slackwater.photos.state.keys import RECORD_MARK
from slackwater.photos.state.project_state import State
from slackwater.photos.state.stored_stages import StoredStages

T = TypeVar("T")


async def needed_tasks(runtime: Runtime) -> list[Task]:
    """Pruning spares these while their handles are held, and all that they depend on.

    It runs no task. Where it cannot tell without, it keeps more.
    """
    stored = await StoredStages.read(runtime)
    tasks = []
    for id in sorted(await _needed(runtime, stored) & stored.keys()):
        with suppress(DataError):  # a damaged row is of no use
            tasks.append(await runtime.task(id))
    return tasks


async def _needed(runtime: Runtime, stored: StoredStages) -> set[int]:
    # What an interrupted run has computed, for the next to reuse.
    needed = {
        id
        for stage in pipeline.TITLES
        for id in [task.id for task in stored.of(stage) if task.state == "done"][:1]
    }
    copies = project_state.copies_of_state(stored)
    if not copies:
        return set(stored) if migration.is_needed(stored) else needed
    states = [found[""] for id in copies if (found := await _results(runtime, stored, id, State))]
    if not states or not (entries := await _results(runtime, stored, states[0].record, Entry)):
        return set(stored)
    needed |= {*copies, states[0].record}
    if _is_done(stored, states[0].campaign):
        needed.add(states[0].campaign)
    needed |= await _triage_tasks(runtime, stored, states[0], entries)
    return needed | await _model_tasks(runtime, stored)


async def _triage_tasks(
    runtime: Runtime, stored: StoredStages, state: State, entries: Entries
) -> set[int]:
    """One for each photo's working copy, also if it is forgotten: its file may be gone for good."""
    photos = {entry.photo.digest for entry in entries.values() if entry.photo}
    names = {entry.name for entry in entries.values()}
    tasks = sorted(
        stored.of("photos"),
        key=lambda task: (task.state != "done", task.dependencies.get("campaign") != state.record),
    )
    needed, covered = set(), set[tuple[str, str, str, bool]]()
    for task in tasks:
        if not task.is_planned and task.dependencies.get("campaign") != state.record:
            continue  # it has no results, and no run will plan it
        judged = await _results(runtime, stored, task.dependencies.get("campaign", 0), Entry)
        wanted = {s for s in _subjects(judged or {}) if s[0] in photos and s[1] in names}
        if judged is None or wanted - covered:
            needed.add(task.id)
        if task.state == "done":
            covered |= wanted
    return needed


def _subjects(entries: Entries) -> Iterator[tuple[str, str, str, bool]]:
    """What tells one result of triage from another."""
    for entry in entries.values():
        if entry.role == "used" and entry.photo:
            yield entry.photo.digest, entry.name, entry.scan_set, entry.kept


async def _model_tasks(runtime: Runtime, stored: StoredStages) -> set[int]:
    """For each set of options the last result, and the last with a model, which stays on disk."""
    needed = set()
    has_result, has_model = set(), set()
    for task in stored.of("model"):
        family, is_record = lineage.family_of(task.key), RECORD_MARK in task.key
        if family in has_model or not (is_record or task.state == "done"):
            continue
        results = await _results(runtime, stored, task.id, Reconstruction)
        is_model = results is None or bool(results[""].models)
        if is_model or family not in has_result:
            needed.add(task.id)
            if is_record:
                mapping = lineage.mapping_task(task.key)
                is_whole = results and await lineage.has_arrays(runtime, results[""])
                # One that damage has set back is of use only to bring a lost model back.
                if _is_done(stored, mapping) or not is_whole:
                    needed.add(mapping)
        has_result.add(family)
        if is_model:
            has_model.add(family)
    return needed


def _is_done(stored: StoredStages, id: int) -> bool:
    return id in stored and stored[id].state == "done"


async def _results(
    runtime: Runtime, stored: StoredStages, id: int, type: type[T]
) -> dict[str, T] | None:
    """None where they would first have to be computed again."""
    if _is_done(stored, id):
        with suppress(DataError):
            return await (await runtime.task(id)).result(type)
    return None
