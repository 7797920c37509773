"""Whether a call's model is the stored one, extends it, or starts afresh."""

from collections.abc import Sequence

import msgspec

from slackwater import pipeline
from slackwater.actors.handle import Task
from slackwater.actors.runtime import Runtime
from slackwater.keys import KEY_PREFIX, digest_of
from slackwater.kinds.builtin import KIND_OF_JOB
from slackwater.kinds.campaign.results import Entries
from slackwater.kinds.develop.job import DevelopBatch
from slackwater.kinds.mapping.job import ExtendScene
from slackwater.kinds.mapping.results import Reconstruction
from slackwater.kinds.matching.job import MatchPairs
from slackwater.pipeline import Stage


async def submit(
    runtime: Runtime, stages: Sequence[Stage], used: Entries, earlier: dict[str, Task]
) -> dict[str, Task]:
    """Submits the stages, of which the last is the model. Returns their tasks after `earlier`.

    The last model that was finished with these options is the predecessor. So a run that was
    killed finds the same one again.
    """
    *upstream, model = stages
    keys = pipeline.keys_of(stages, {"campaign": used})
    family = f"{KEY_PREFIX}{model.name}/{_options_digest(stages)}/"
    same_photos = f"{family}{_photos_digest(used)}-"
    previous = await runtime.latest(family)
    if previous and ((await previous.info()).key or "").startswith(same_photos):
        return await pipeline.submit(runtime, upstream, keys, earlier) | {model.name: previous}

    inputs = digest_of(keys[model.name])
    keys[model.name] = f"{same_photos}{inputs}-{previous.id if previous else 0}"
    if previous and (await previous.result(Reconstruction))[""].models:
        job = ExtendScene(**msgspec.structs.asdict(model.job))
        model = Stage(model.name, job, [*model.after, "previous"], model.each)
        earlier = earlier | {"previous": previous}
    return await pipeline.submit(runtime, [*upstream, model], keys, earlier)


def _options_digest(stages: Sequence[Stage]) -> str:
    """Neither the device nor whether any photo needs developing is a reason to start afresh."""
    jobs = [stage.job for stage in stages if stage.name != "developed"]
    jobs = [
        msgspec.structs.replace(j, device="auto") if isinstance(j, MatchPairs) else j for j in jobs
    ]
    options = [(KIND_OF_JOB[type(job)].name, job.revision, job) for job in jobs]
    return digest_of((options, DevelopBatch.revision))


def _photos_digest(used: Entries) -> str:
    """Their content, wherever they lie and whatever they are called."""
    contents = [(e.photo.digest, e.kept, e.forgotten_frames) for e in used.values() if e.photo]
    return digest_of(sorted(contents))
