"""Writing the records of a project from release 0.1.0, which stored only the stages' own tasks."""

import re
from typing import get_args

import anyio.to_thread

from slackwater.actors.client.runtime import Runtime
from slackwater.actors.client.task import Task
from slackwater.actors.terms.tasks import TaskError
from slackwater.kinds.builtin.catalogue import KIND_OF_JOB
from slackwater.kinds.builtin.mapping.job import MapScene
from slackwater.kinds.builtin.photo_list.results import Entry
from slackwater.kinds.encoding import decode, encode
from slackwater.photos.option_values import Features, Quality
from slackwater.photos.options import Options
from slackwater.photos.outputs.layout import has_model
from slackwater.photos.pipeline import CAMPAIGN, FEATURES, MODEL, PHOTOS, extraction_job
from slackwater.photos.state import model_history, project_state
from slackwater.photos.state.keys import is_record, prefix_of, stage_of
from slackwater.photos.state.project_state import LoadedState
from slackwater.photos.state.resuming import finish
from slackwater.photos.state.snapshot import ProjectSnapshot, TaskSnapshot
from slackwater.project.status import reading

_OLD_CAMPAIGN_KEY = re.compile(f"{prefix_of(CAMPAIGN)}[0-9a-f]+/[0-9]+")


def is_needed(snapshot: ProjectSnapshot) -> bool:
    return not snapshot.of_stage(project_state.STAGE) and bool(_old_campaigns(snapshot))


async def migrate(runtime: Runtime, *, remap: bool) -> LoadedState | None:
    """Gives a project that has no state its first one. Returns None if it has no photos either.

    This only adds tasks, and writes the state last, so an interrupted migration starts again.
    """
    snapshot = await ProjectSnapshot.take(runtime.project)
    for triage in snapshot.of_stage(PHOTOS):
        campaign = snapshot.dependency(triage, CAMPAIGN)
        if campaign and is_record(campaign.key):  # so the project did have a state
            raise project_state.damage_error(runtime, "its tasks are missing")
    last = next((task for task in _old_campaigns(snapshot) if _took_effect(task, snapshot)), None)
    if last is None:
        return None
    finished = await _finish_campaign(runtime, last, snapshot)
    options = Options()
    if models := [task for task in snapshot.of_stage(MODEL) if not is_record(task.key)]:
        model = await anyio.to_thread.run_sync(_written_model, runtime, snapshot) or models[0]
        options = _options_of(runtime, model, snapshot)
        if not remap and await anyio.to_thread.run_sync(has_model, runtime.project):
            try:
                await model_history.write_record(runtime, await finish(runtime, model.id))
            except TaskError as error:
                raise model_history.damage_error(error) from error
    return await project_state.save(runtime, finished, "", options, replaces=0)


def _old_campaigns(snapshot: ProjectSnapshot) -> list[TaskSnapshot]:
    return [task for task in snapshot.of_stage(CAMPAIGN) if _OLD_CAMPAIGN_KEY.fullmatch(task.key)]


def _took_effect(campaign: TaskSnapshot, snapshot: ProjectSnapshot) -> bool:
    """Tells a campaign that damage has reopened from one whose call was refused or interrupted."""
    return (
        campaign.is_done
        or any(campaign.id in task.dependencies.values() for task in snapshot.values())
        or _is_followed_by_a_model(campaign, snapshot)
        or campaign.is_planned
    )


def _is_followed_by_a_model(campaign: TaskSnapshot, snapshot: ProjectSnapshot) -> bool:
    """A call that returned to earlier photos found their stages again, and added only a model."""
    following = next((task for task in snapshot.values() if task.id > campaign.id), None)
    return following is not None and stage_of(following.key) == MODEL


async def _finish_campaign(runtime: Runtime, last: TaskSnapshot, snapshot: ProjectSnapshot) -> Task:
    try:
        campaign = await finish(runtime, last.id)
    except TaskError as error:
        raise project_state.damage_error(runtime, error) from error
    # A campaign that was computed again may have read another card. Its model's key shows that.
    entries = await campaign.result(Entry)
    for model in snapshot.of_stage(MODEL):
        triage = snapshot.dependency(model, PHOTOS)
        is_its_model = triage is not None and triage.dependencies.get(CAMPAIGN) == last.id
        if is_its_model and not model_history.has_same_photos(model.key, entries):
            cause = f"task {last.id} has read other files than at first"
            raise project_state.damage_error(runtime, cause)
    return campaign


def _written_model(runtime: Runtime, snapshot: ProjectSnapshot) -> TaskSnapshot | None:
    """The mapping task whose model is in `sparse/0`. This loads NumPy, so call it in a thread."""
    from slackwater.photos.state.unrecorded_outputs import models_with_same_points

    with reading(runtime.project) as rows:
        for id, _ in models_with_same_points(rows, snapshot, runtime.project, 0, runtime.read):
            if not is_record(snapshot[id].key):
                return snapshot[id]
    return None


def _options_of(runtime: Runtime, model: TaskSnapshot, snapshot: ProjectSnapshot) -> Options:
    """Finds the options that give the same jobs as those of a stored model."""
    extraction = snapshot.dependency(model, FEATURES)
    for features in get_args(Features):
        for quality in get_args(Quality):
            job = extraction_job(quality, features)
            kind = KIND_OF_JOB[type(job)].name
            if extraction and (extraction.kind, extraction.parameters) == (kind, encode(job)):
                lens = decode(model.parameters, MapScene).intrinsics
                intrinsics = None if lens is None else str(lens)
                return Options(quality=quality, features=features, intrinsics=intrinsics)
    raise project_state.damage_error(runtime, f"the options of task {model.id} cannot be read")
