"""Records: tasks that give back the values in their own parameters.

A record reads no file and depends on no stage. So damage to any other task leaves it alone, and its
own results, if they are lost, come back as they were.
"""

from collections.abc import Iterator, Mapping

import anyio.to_thread

from slackwater.actors.client.runtime import Runtime
from slackwater.actors.client.task import Task
from slackwater.actors.terms.limits import MAX_PARAMETER_BYTES
from slackwater.kinds.builtin.campaign.job import Record, RunCampaign
from slackwater.kinds.encoding import encode
from slackwater.photos import pipeline
from slackwater.photos.state.keys import RECORD_MARK

PART_BYTES = MAX_PARAMETER_BYTES // 4  # small enough for the event loop to encode and hash


async def write(runtime: Runtime, prefix: str, name: str, values: Mapping[str, object]) -> Task:
    """A done task with these results. The same `prefix` and `name` give the same task."""
    key = f"{prefix}{RECORD_MARK}{name}"
    *first, last = await anyio.to_thread.run_sync(lambda: list(_split(values)))
    parts = {
        str(number): await _submit(runtime, f"{key}-part-{number}", part, {})
        for number, part in enumerate(first)
    }
    record = await _submit(runtime, key, last, parts)
    await record.wait()
    return record


async def newest(runtime: Runtime, prefix: str) -> Task | None:
    """Like `Runtime.latest`, but a record counts in any state: damage reopens a done task."""
    done = await runtime.latest(prefix)
    ids = [
        info.id
        for info in await runtime.unfinished()
        if info.key and info.key.startswith(prefix) and RECORD_MARK in info.key
    ]
    if ids and (done is None or max(ids) > done.id):
        return await runtime.task(max(ids))
    return done


async def _submit(
    runtime: Runtime, key: str, values: dict[str, object], parts: Mapping[str, Task]
) -> Task:
    job = RunCampaign(paths=[], record=Record(key, values))
    return await pipeline.find_or_submit(runtime, job, key, after=parts, each={})


def _split(values: Mapping[str, object]) -> Iterator[dict[str, object]]:
    part: dict[str, object] = {}
    size = 0
    for key, value in values.items():
        if size >= PART_BYTES:
            yield part
            part, size = {}, 0
        part[key] = value
        size += len(encode((key, value)))
    yield part
