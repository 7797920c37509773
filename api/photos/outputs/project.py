"""Writing the models that `reconstruct` leaves in the project folder."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from slackwater.errors import MachineError
from slackwater.kinds.builtin.mapping.results import Model
from slackwater.kinds.builtin.photos.results import Photo
from slackwater.photos.formats import ply
from slackwater.photos.formats.colmap import encode_colmap
from slackwater.photos.formats.origin import encode_origin
from slackwater.photos.outputs.images import write_images
from slackwater.photos.outputs.layout import POINTS_NAME
from slackwater.photos.outputs.model import LoadedModel
from slackwater.photos.outputs.replacing import update_signed
from slackwater.photos.outputs.sparse_folder import write_models
from slackwater.photos.outputs.stored_pixels import in_stored_frames
from slackwater.storage.arrays import unpack
from slackwater.storage.assets import Asset
from slackwater.storage.files import Disk

Read = Callable[[Asset], memoryview]


class Written(NamedTuple):
    digest: str
    """Of the model files."""
    camera_from_world: dict[str, list[list[float]]]
    """Of the first model, by name."""


def write_outputs(
    project: Path, models: Sequence[Model], photos: Mapping[str, Photo], read: Read
) -> Written:
    """Writes `sparse/N`, `points.ply` and `images/`, for one or more models.

    `photos` are by digest. Files that would not change are left untouched.
    """
    loaded = [load_model(model, photos, read) for model in models]
    registered = [photos[digest] for model in models for digest in model.photos]
    developed = {photo.name: photo.developed for photo in registered if photo.developed}
    encoded = [
        encode_colmap(arrays) | encode_origin(model.origin)
        for arrays, model in zip(loaded, models, strict=True)
    ]
    files, largest = Disk(), loaded[0]
    with writing(project):
        files.make_folder(project)
        write_images(files, project, developed, read)
        digest = write_models(files, project, encoded)
        points = ply.encode_ply(largest.points, largest.colours)
        update_signed(files, project / POINTS_NAME, points, ply.SIGNATURE)
    return Written(
        digest, dict(zip(largest.names, largest.camera_from_world.tolist(), strict=True))
    )


@contextmanager
def writing(project: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise MachineError(
            f"{error.filename or project}: cannot be written: {error.strerror} "
            "(check the folder's permissions and the free space, and run again)"
        ) from error


def load_model(model: Model, photos: Mapping[str, Photo], read: Read) -> LoadedModel:
    """A mapper's model as other tools need it: named, and in each image's stored pixels."""
    own = [photos[digest] for digest in model.photos]
    loaded = LoadedModel.of(model, unpack(read(model.arrays)), [photo.name for photo in own])
    return in_stored_frames(loaded, [photo.working_copy for photo in own])
