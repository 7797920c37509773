"""Making the records of a project from release 0.1.0, which has only the stages' own tasks."""

import re
from pathlib import Path
from typing import get_args

import anyio.to_thread

from slackwater.actors.client.runtime import Runtime
from slackwater.actors.client.task import Task
from slackwater.actors.terms.tasks import TaskError
from slackwater.kinds.builtin.campaign.results import Entry
from slackwater.kinds.builtin.catalogue import KIND_OF_JOB
from slackwater.kinds.builtin.mapping.job import MapScene
from slackwater.kinds.builtin.mapping.results import Model, Reconstruction
from slackwater.kinds.encoding import decode, encode
from slackwater.photos import lineage, pipeline
from slackwater.photos.choices import Features, Quality
from slackwater.photos.options import Options
from slackwater.photos.outputs.layout import has_model, model_folder
from slackwater.photos.state import project_state
from slackwater.photos.state.keys import RECORD_MARK, prefix_of
from slackwater.photos.state.project_state import Memory
from slackwater.photos.state.stored_stages import StoredStage, StoredStages, finish

_CAMPAIGN_KEY = re.compile(f"{prefix_of('campaign')}[0-9a-f]+/[0-9]+")


def is_needed(stored: StoredStages) -> bool:
    return not stored.of(project_state.STAGE) and bool(_campaigns(stored))


async def migrate(runtime: Runtime, *, remap: bool) -> Memory | None:
    """None if the project has no photos. It only adds tasks, and the memory comes last."""
    stored = await StoredStages.read(runtime)
    for triage in stored.of("photos"):
        campaign = stored.get(triage.dependencies.get("campaign", 0))
        if campaign and RECORD_MARK in campaign.key:
            raise project_state.lost(runtime, "its tasks are missing")
    last = next((task for task in _campaigns(stored) if _took_effect(task, stored)), None)
    if last is None:
        return None
    finished = await _finish_campaign(runtime, last, stored)
    options = Options()
    if models := [task for task in stored.of("model") if RECORD_MARK not in task.key]:
        model = await _written_model(runtime, models) or models[0]
        options = _options_of(runtime, model, stored)
        if not remap and await anyio.to_thread.run_sync(has_model, runtime.project):
            try:
                await lineage.record(runtime, await finish(runtime, model.id))
            except TaskError as error:
                raise lineage.lost(error) from error
    return await project_state.remember(runtime, finished, "", options, replaces=0)


def _campaigns(stored: StoredStages) -> list[StoredStage]:
    return [task for task in stored.of("campaign") if _CAMPAIGN_KEY.fullmatch(task.key)]


def _took_effect(campaign: StoredStage, stored: StoredStages) -> bool:
    """One that is not done was refused or interrupted, or else has been reopened by damage."""
    return (
        campaign.state == "done"
        or any(campaign.id in task.dependencies.values() for task in stored.values())
        or _is_followed_by_a_model(campaign, stored)
        or campaign.is_planned
    )


def _is_followed_by_a_model(campaign: StoredStage, stored: StoredStages) -> bool:
    """So it is where its call went back to earlier photos, and found their stages again."""
    following = next((task for task in stored.values() if task.id > campaign.id), None)
    return following is not None and following.key.startswith(prefix_of("model"))


async def _finish_campaign(runtime: Runtime, last: StoredStage, stored: StoredStages) -> Task:
    try:
        campaign = await finish(runtime, last.id)
    except TaskError as error:
        raise project_state.lost(runtime, error) from error
    # If it was computed again, it may have read another card. Its model's key tells.
    photos = lineage.photos_digest(await campaign.result(Entry))
    for model in stored.of("model"):
        triage = stored.get(model.dependencies.get("photos", 0))
        is_its_own = triage is not None and triage.dependencies.get("campaign") == last.id
        if is_its_own and not lineage.is_of_photos(model.key, photos):
            raise project_state.lost(runtime, f"task {last.id} has read other files than at first")
    return campaign


async def _written_model(runtime: Runtime, models: list[StoredStage]) -> StoredStage | None:
    """The one in `sparse/0`. It need not be the newest: a call can go back to earlier options."""
    folder = model_folder(runtime.project, 0)
    for task in models:
        if task.state == "done":
            result = (await (await runtime.task(task.id)).result(Reconstruction))[""]
            for model in result.models[:1]:
                if await anyio.to_thread.run_sync(_lies_in, folder, model, runtime):
                    return task
    return None


def _lies_in(folder: Path, model: Model, runtime: Runtime) -> bool:
    from slackwater.photos.formats.colmap import encode_colmap
    from slackwater.photos.outputs.model import LoadedModel

    points = folder / "points3D.bin"
    loaded = LoadedModel.of(model, runtime.load(model.arrays), model.photos)
    return points.is_file() and points.read_bytes() == encode_colmap(loaded)[points.name]


def _options_of(runtime: Runtime, model: StoredStage, stored: StoredStages) -> Options:
    extraction = stored.get(model.dependencies.get("features", 0))
    for features in get_args(Features):
        for quality in get_args(Quality):
            job = pipeline.extraction(quality, features)
            kind = KIND_OF_JOB[type(job)].name
            if extraction and (extraction.kind, extraction.parameters) == (kind, encode(job)):
                lens = decode(model.parameters, MapScene).intrinsics
                intrinsics = None if lens is None else str(lens)
                return Options(quality=quality, features=features, intrinsics=intrinsics)
    raise project_state.lost(runtime, f"the options of task {model.id} cannot be read")
