"""The record of which model and photos a run wrote to `sparse/`. Export and pruning read it."""

import hashlib
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import msgspec

from slackwater.actors.client.runtime import Runtime
from slackwater.actors.terms.tasks import TaskError
from slackwater.photos.outputs.layout import model_folder
from slackwater.photos.state import records
from slackwater.photos.state.keys import digest_of, prefix_of
from slackwater.photos.state.snapshot import ProjectSnapshot

STAGE = "outputs"
"""Stands for the stage in the keys of these records."""


class OutputRecord(msgspec.Struct, frozen=True):
    tasks: dict[str, int]
    """The id of the run's task for each stage. The id for the model is that of its record."""
    file_digests: list[dict[str, str]]
    """The SHA-256 of the COLMAP files in each folder `sparse/N`, by file name."""

    def matches_folder(self, project: Path, number: int) -> bool:
        """Whether `sparse/<number>` holds the files that this run wrote there."""
        if number >= len(self.file_digests):
            return False
        folder = model_folder(project, number)
        return all(
            _file_digest(folder / name) == digest
            for name, digest in self.file_digests[number].items()
        )


async def save(runtime: Runtime, outputs: OutputRecord) -> None:
    """Makes `outputs` the newest record. A run that changed nothing writes none."""
    newest = await records.newest(runtime, prefix_of(STAGE))
    if newest:
        with suppress(TaskError):
            if await records.read_value(runtime, newest.id, OutputRecord) == outputs:
                return
    # With the last id in its name, a run that returns to an earlier model still gets a new record.
    name = digest_of((outputs, newest.id if newest else 0))
    await records.write(runtime, prefix_of(STAGE), name, {"": outputs})


def read_all(snapshot: ProjectSnapshot) -> Iterator[tuple[int, OutputRecord]]:
    """The id and value of each undamaged record, newest first."""
    for task in snapshot.of_stage(STAGE):
        if outputs := records.peek_value(task, OutputRecord):
            yield task.id, outputs


def _file_digest(path: Path) -> str | None:
    return hashlib.sha256(path.read_bytes()).hexdigest() if path.is_file() else None
