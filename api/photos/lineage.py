"""Whether a call's model is the stored one, extends it, or starts afresh.

Each finished model is copied into a record, which the next one extends. So no model depends on the
stages of those before it. Keys are `model/OPTIONS/PHOTOS-...`, with a digest for each word.
"""

from collections.abc import Sequence
from dataclasses import replace

import anyio.to_thread
import msgspec

from slackwater.actors.client.runtime import Runtime
from slackwater.actors.client.task import Task
from slackwater.actors.terms.tasks import TaskError
from slackwater.errors import DataError, UsageError
from slackwater.kinds.builtin.campaign.results import Entries
from slackwater.kinds.builtin.catalogue import KIND_OF_JOB
from slackwater.kinds.builtin.develop.job import DevelopBatch
from slackwater.kinds.builtin.mapping.job import ExtendScene
from slackwater.kinds.builtin.mapping.results import Reconstruction
from slackwater.kinds.builtin.matching.job import MatchPairs
from slackwater.photos import pipeline
from slackwater.photos.pipeline import Stage
from slackwater.photos.state import records
from slackwater.photos.state.keys import RECORD_MARK, digest_of, prefix_of
from slackwater.photos.state.stored_stages import finish


async def submit(
    runtime: Runtime,
    stages: Sequence[Stage],
    entries: Entries,
    earlier: dict[str, Task],
    *,
    remap: bool,
) -> dict[str, Task]:
    """Submits the stages, of which the last is the model. Returns their tasks after `earlier`.

    The last model that was finished with these options is the predecessor. So a run that was
    killed finds the same one again.
    """
    *upstream, model = stages
    options, photos = _options_digest(stages), photos_digest(entries)
    newest = await records.newest(runtime, f"{prefix_of(model.name)}{options}/")
    model = replace(model, scope=f"{options}/{photos}-")
    if newest is None or remap:
        model = replace(model, context=newest and newest.id)
        return await pipeline.submit(runtime, [*upstream, model], earlier)

    previous, stored = await _whole(runtime, newest)
    if is_of_photos(await _key(previous), photos):
        return await pipeline.submit(runtime, upstream, earlier) | {model.name: previous}
    model = replace(model, context=previous.id)
    if stored.models:
        job = ExtendScene(**msgspec.structs.asdict(model.job))
        model = replace(model, job=job, after=[*model.after, "previous"])
        earlier = earlier | {"previous": previous}
    return await pipeline.submit(runtime, [*upstream, model], earlier)


async def record(runtime: Runtime, model: Task) -> Task:
    """The record of a finished model, which may be one itself."""
    key = await _key(model)
    if RECORD_MARK in key:
        return model
    # Untyped, so that the bytes stay the same: they seed an extension.
    result = await model.result()
    return await records.write(runtime, f"{key.partition('-')[0]}-", str(model.id), result)


def mapping_task(record_key: str) -> int:
    """The id of the task that computed a record's model."""
    return int(record_key.partition(RECORD_MARK)[2].rstrip(pipeline.REPLACEMENT_MARK))


def family_of(key: str) -> str:
    """Equal for the models that have the same options."""
    return key.rpartition("/")[0]


def is_of_photos(key: str, digest: str) -> bool:
    return key.rpartition("/")[2].startswith(digest)


def photos_digest(entries: Entries) -> str:
    """The content of those that are used, wherever they lie and whatever they are called."""
    used = [entry for entry in entries.values() if entry.role == "used"]
    return digest_of(sorted((e.photo.digest, e.kept, e.forgotten_frames) for e in used if e.photo))


async def has_arrays(runtime: Runtime, result: Reconstruction) -> bool:
    try:
        for model in result.models:
            await anyio.to_thread.run_sync(runtime.read, model.arrays)
    except DataError:
        return False
    return True


def lost(cause: object) -> DataError:
    return DataError(
        f"the stored model is damaged and could not be computed again ({cause}); "
        "if that stays so, give --remap to map all photos afresh"
    )


async def _whole(runtime: Runtime, newest: Task) -> tuple[Task, Reconstruction]:
    """A model's record and result. What is lost of them is first computed as it was before."""
    try:
        recorded = await record(runtime, await finish(runtime, newest.id))
    except TaskError as error:
        if RECORD_MARK not in (key := await _key(newest)):
            raise lost(error) from error
        recorded = await record(runtime, await _map_again(runtime, key))
    result = (await recorded.result(Reconstruction))[""]
    if not await has_arrays(runtime, result):
        await _map_again(runtime, await _key(recorded))
        if not await has_arrays(runtime, result):
            raise lost("its file is still missing")
    return recorded, result


async def _map_again(runtime: Runtime, record_key: str) -> Task:
    try:
        return await finish(runtime, mapping_task(record_key))
    except (TaskError, UsageError) as error:
        raise lost(error) from error


async def _key(task: Task) -> str:
    return (await task.info()).key or ""


def _options_digest(stages: Sequence[Stage]) -> str:
    """Neither the device nor whether any photo needs developing is a reason to start afresh."""
    jobs = [stage.job for stage in stages if stage.name != "developed"]
    jobs = [
        msgspec.structs.replace(j, device="auto") if isinstance(j, MatchPairs) else j for j in jobs
    ]
    options = [(KIND_OF_JOB[type(job)].name, job.revision, job) for job in jobs]
    return digest_of((options, DevelopBatch.revision))
