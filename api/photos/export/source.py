"""Finding the model that lies in `sparse/N`, and its photos, without locking the project."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import msgspec

from slackwater.errors import DataError, UsageError
from slackwater.kinds.builtin.campaign.results import Entry
from slackwater.kinds.builtin.mapping.results import Model, Origin, Reconstruction
from slackwater.kinds.builtin.photos.results import Photo, Skipped
from slackwater.kinds.encoding import checked_value, decode
from slackwater.photos.formats.colmap import encode_colmap
from slackwater.photos.outputs.layout import model_folder, model_numbers
from slackwater.photos.outputs.model import LoadedModel
from slackwater.photos.outputs.stored_pixels import in_stored_frames
from slackwater.photos.state.keys import KEY_PREFIX
from slackwater.project.status import reading
from slackwater.storage import tables
from slackwater.storage.arrays import unpack
from slackwater.storage.assets import Assets
from slackwater.storage.database import Query, Row
from slackwater.storage.files import Disk

_Rows = Callable[[Query], Iterable[Row]]


@dataclass(frozen=True)
class Source:
    solved: LoadedModel
    """In the frames of the working copies."""
    stored: LoadedModel
    """In the stored pixels of the images that it names, as `sparse/N` has it."""
    origin: Origin | None
    photos: list[Photo]
    paths: dict[str, list[str]]
    """By digest, where originals were last seen."""
    assets: Assets


def open_source(project: Path, number: int) -> Source:
    """The newest tasks may not be the ones: a run can fail, or go back to earlier options."""
    folder, assets = model_folder(project, number), Assets(project, Disk())
    with reading(project) as rows:
        if not folder.is_dir():
            raise UsageError(_why_absent(project, number))
        for result in _finished(rows, "model", Reconstruction):
            for model in result[""].models[number : number + 1]:
                unnamed = LoadedModel.of(model, unpack(assets.get(model.arrays)), model.photos)
                if not _holds(folder, unnamed, only="points3D.bin"):
                    continue
                for photos in _namings(rows, model):
                    solved = replace(unnamed, names=[photo.name for photo in photos])
                    stored = in_stored_frames(solved, [photo.working_copy for photo in photos])
                    if _holds(folder, stored):
                        return Source(solved, stored, model.origin, photos, _paths(rows), assets)
    raise DataError(
        f"{folder} is not as reconstruct left it: run `slackwater reconstruct -o {project}` first"
    )


def _why_absent(project: Path, number: int) -> str:
    if not (present := model_numbers(project)):
        return f"{project} has no model yet: run `slackwater reconstruct PHOTOS -o {project}`"
    return f"{project} has no model {number}: choose from {', '.join(map(str, present))}"


def _finished(rows: _Rows, stage: str, type: Any) -> Iterator[dict[str, Any]]:
    """The results of each of a stage's finished tasks, newest first."""
    for task in reversed([tables.TaskRow(*row) for row in rows(tables.ALL_TASKS)]):
        if task.state == "done" and (task.key or "").startswith(f"{KEY_PREFIX}{stage}/"):
            items = [row[1:] for row in rows(tables.item_values([task.id])) if row[1] is not None]
            try:
                yield {key: decode(checked_value(*stored), type) for key, *stored in items}
            except msgspec.DecodeError as error:
                raise DataError(f"task {task.id} is damaged: run gc, then reconstruct") from error


def _namings(rows: _Rows, model: Model) -> Iterator[list[Photo]]:
    """The model's photos as each run described them. Of two that are alike, the first counts."""
    for results in _finished(rows, "photos", Photo | Skipped):
        photos = {each.digest: each for each in reversed(results.values()) if type(each) is Photo}
        if photos.keys() >= set(model.photos):
            yield [photos[digest] for digest in model.photos]


def _paths(rows: _Rows) -> dict[str, list[str]]:
    paths: dict[str, list[str]] = {}
    for path, entry in next(_finished(rows, "campaign", Entry), {}).items():
        if entry.photo:
            paths.setdefault(entry.photo.digest, []).append(path)
    return paths


def _holds(folder: Path, model: LoadedModel, only: str = "*") -> bool:
    files = {folder / name: data for name, data in encode_colmap(model).items()}
    return all(p.is_file() and p.read_bytes() == files[p] for p in files if p.match(only))
