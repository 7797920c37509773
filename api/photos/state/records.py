"""Records: tasks that store values, by returning their own parameters as their results.

A record reads no file and needs no stage's results. So damage to other tasks leaves it alone, and
if its own results are lost, running it again restores them. Records have no kind of their own.
They borrow the photo list's job, `UpdatePhotoList`, which only stores the values if its `record` is
set. Records of options and models use that job too, so that records need no further kind.
"""

from collections.abc import Iterator, Mapping
from typing import TypeVar

import anyio.to_thread
import msgspec

from slackwater.actors.client.runtime import Runtime
from slackwater.actors.client.task import Task
from slackwater.actors.terms.limits import MAX_PARAMETER_BYTES
from slackwater.kinds.builtin.catalogue import KIND_OF_JOB
from slackwater.kinds.builtin.photo_list.job import Record, UpdatePhotoList
from slackwater.kinds.encoding import encode
from slackwater.photos.state.keys import RECORD_MARK, is_record
from slackwater.photos.state.resuming import find_or_submit, finish
from slackwater.photos.state.snapshot import TaskSnapshot

T = TypeVar("T")

# The size of one part of a large record. Encoding and hashing it must not stall the event loop.
PART_BYTES = MAX_PARAMETER_BYTES // 4


async def write(
    runtime: Runtime,
    prefix: str,
    name: str,
    values: Mapping[str, object],
    *,
    sources: Mapping[str, Task] | None = None,
) -> Task:
    """Returns a done task with `values` as its results. The same prefix and name find it again.

    Values that exceed one task's parameters are split into parts, on which the record depends.
    It also depends on its `sources`, so that a prune spares the assets that the values name.
    """
    key = f"{prefix}{RECORD_MARK}{name}"
    *first, last = await anyio.to_thread.run_sync(lambda: list(_split(values)))
    parts = {
        str(number): await _submit(runtime, f"{key}-part-{number}", part, {})
        for number, part in enumerate(first)
    }
    record = await _submit(runtime, key, last, parts | dict(sources or {}))
    await record.wait()
    return record


async def newest(runtime: Runtime, prefix: str) -> Task | None:
    """The newest task under a key prefix that is either done or a record.

    A record counts in any state, because it is unfinished again after damage to its results.
    """
    done = await runtime.latest(prefix)
    unfinished = [
        info.id
        for info in await runtime.unfinished()
        if info.key and info.key.startswith(prefix) and is_record(info.key)
    ]
    if unfinished and (done is None or max(unfinished) > done.id):
        return await runtime.task(max(unfinished))
    return done


async def read_value(runtime: Runtime, id: int, type: type[T]) -> T:
    """The value of a record whose only result has the key "". Runs the record if it is not done."""
    record = await finish(runtime, id)
    return (await record.result(type))[""]


def peek_value(record: TaskSnapshot, type: type[T]) -> T | None:
    """Like `read_value`, but reads the parameters and runs nothing. None if they are damaged."""
    job = record.job(UpdatePhotoList)
    try:
        return msgspec.convert(job.record.results.get(""), type) if job and job.record else None
    except msgspec.ValidationError:
        return None


async def _submit(
    runtime: Runtime, key: str, values: dict[str, object], after: Mapping[str, Task]
) -> Task:
    job = UpdatePhotoList(paths=[], record=Record(key, values))
    return await find_or_submit(
        runtime, KIND_OF_JOB[UpdatePhotoList], job, key, after=after, each={}
    )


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
