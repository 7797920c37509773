"""Writing all that `reconstruct` leaves in the project folder."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from slackwater.kinds.mapping.results import Reconstruction
from slackwater.outputs import ply
from slackwater.outputs.colmap import encode_colmap
from slackwater.outputs.model import LoadedModel
from slackwater.outputs.report import render_report
from slackwater.outputs.sparse_folder import update, write_models
from slackwater.storage.assets import Asset
from slackwater.storage.errors import MachineError
from slackwater.storage.files import Disk, Files


def write_outputs(
    project: Path,
    reconstruction: Reconstruction,
    names: Mapping[str, str],
    skipped: Mapping[str, str],
    load: Callable[[Asset], dict[str, NDArray[Any]]],
) -> str:
    """Writes `sparse/N`, `points.ply` and `report.html`. Returns the digest of the model files.

    `names` gives each photo's name by its digest, and `skipped` the reason by name for each file
    that did not reach the mapper. Files that would not change are left untouched.
    """
    models = [LoadedModel.of(model, load(model.arrays), names) for model in reconstruction.models]
    left_out = {names[digest]: reason for digest, reason in reconstruction.left_out.items()}
    files = Disk()
    try:
        files.make_folder(project)
        digest = write_models(files, project, [encode_colmap(model) for model in models])
        _write_points(files, project / "points.ply", models[0] if models else None)
        update(files, project / "report.html", render_report(models, {**left_out, **skipped}))
    except OSError as error:
        raise MachineError(
            f"{error.filename or project}: cannot be written: {error.strerror} "
            "(check the folder's permissions and the free space, and run again)"
        ) from error
    return digest


def _write_points(files: Files, path: Path, model: LoadedModel | None) -> None:
    if model is not None:
        update(files, path, ply.encode_ply(model.points, model.colours))
    elif path.is_file() and path.read_bytes().startswith(ply.SIGNATURE):
        files.remove(path)
