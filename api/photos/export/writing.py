"""Exports a model: chooses the files of each format, and writes them to a folder."""

import os
from collections.abc import Callable, Collection, Iterable
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, assert_never

import msgspec

from slackwater.errors import MachineError, UsageError
from slackwater.photos.export.folder import replacing_export
from slackwater.photos.export.layout import ImageLayout
from slackwater.photos.export.names import unspaced_names
from slackwater.photos.export.scale import scaled, trainer_scale
from slackwater.photos.export.source import Source, open_source
from slackwater.photos.formats.colmap import encode_colmap_text
from slackwater.photos.formats.ply import encode_ply
from slackwater.photos.formats.positions import encode_positions
from slackwater.photos.formats.radiance_fields import encode_3dgs, encode_nerfstudio
from slackwater.photos.option_values import ExportFormat
from slackwater.photos.outputs.layout import model_numbers
from slackwater.photos.outputs.model import LoadedModel

if TYPE_CHECKING:
    from slackwater.photos.export.images import UndistortedImages

POSITIONS_FILE = "cameras.csv"
# The formats with undistorted images, and what follows an image's stem in its masks' names.
# Trainers look for `a.png`, and OpenMVS for `a.mask.png`.
_MASK_SUFFIXES = {"3dgs": (".png", ".mask.png"), "nerfstudio": (".png",)}

OnImage = Callable[[int, int], None]
"""Receives the number of images written so far, and their total."""


class Exported(msgspec.Struct, frozen=True):
    """A summary of what an export wrote."""

    photos: int
    points: int
    images: int
    files: list[str]
    """The files other than images and masks, relative to the folder."""
    warnings: list[str]
    folders: list[str]
    """The folders that hold an image or a mask of each photo."""
    scale: float
    """The factor by which the model's coordinates are multiplied."""


def export(
    project: Path,
    format: ExportFormat,
    folder: Path,
    *,
    max_size: int | None = None,
    downscale: Collection[int] = (),
    model: int = 0,
    positions: bool = False,
    on_image: OnImage = lambda made, total: None,
) -> Exported:
    """Exports `sparse/<model>`. No file reveals a GPS location, unless `positions` is set."""
    try:
        source = open_source(project, model)
        if positions and source.origin is None:
            raise UsageError(
                f"model {model} has no positions, since GPS has not placed it "
                "(leave out --positions)"
            )
        images = None
        if format in _MASK_SUFFIXES:
            # Imported here, so that the other formats do not load OpenCV.
            from slackwater.photos.export.images import UndistortedImages

            images = UndistortedImages(source, max_size, _layout(format, source, downscale))
        exported = images.model if images else source.unrotated
        if format == "colmap-text":
            exported = replace(exported, names=unspaced_names(exported.names))
        scale = trainer_scale(exported) if images else 1.0
        files = _encode(format, scaled(exported, scale), images.layout if images else None)
        if positions and source.origin:
            fixes = [photo.gps for photo in source.photos]
            files[POSITIONS_FILE] = encode_positions(exported, source.origin, fixes)
        masks = {}
        if format == "colmap-text" and source.has_masks:
            from slackwater.photos.export.colmap_masks import colmap_masks

            masks = colmap_masks(source, exported)
        paths = _write(folder, files | masks, images, on_image)
    except OSError as error:
        raise MachineError(
            f"{error.filename or folder}: {error.strerror} "
            "(check the folder's permissions and the free space, and export again)"
        ) from error
    photos, warnings = len(exported.names), []
    if model == 0 and len(models := model_numbers(project)) > 1:
        warnings.append(f"This is the largest of {len(models)} models: --model takes another")
    if not positions and os.path.isfile(folder / POSITIONS_FILE):  # noqa: PTH113 (never raises)
        warnings.append(
            f"{folder / POSITIONS_FILE} stays, since it is not as an export left it "
            "(it may say where the photos were taken: remove it before you share the folder)"
        )
    for option, value in ("--max-size", max_size), ("--downscale", downscale):
        if value and not images:
            warnings.append(f"{option} changes nothing, since {format} has no images")
    if not images and (renamed := sorted(set(exported.names) - set(source.unrotated.names))):
        warnings.append(
            f"COLMAP text cannot hold a space, so {len(renamed):,} names have _ instead, as in "
            f"{renamed[0]} (rename the photos to match, or use the project's binary model)"
        )
    return Exported(
        photos=photos,
        points=len(exported.points),
        images=photos if images else 0,
        files=sorted(files),
        warnings=warnings,
        folders=sorted({path.partition("/")[0] for path in paths if path not in files}),
        scale=scale,
    )


def _layout(format: ExportFormat, source: Source, downscale: Iterable[int]) -> ImageLayout:
    return ImageLayout(
        factors=tuple(sorted({1, *downscale})),
        mask_suffixes=_MASK_SUFFIXES[format] if source.has_masks else (),
        has_alpha=format == "3dgs",  # the reference splatting trainer reads no other mask
    )


def _encode(
    format: ExportFormat, model: LoadedModel, layout: ImageLayout | None
) -> dict[str, bytes]:
    match format:
        case "3dgs":
            return encode_3dgs(model)
        case "nerfstudio":
            assert layout, "this format has images"
            masks = [path for name in model.names for path in layout.mask_paths(name)]
            return encode_nerfstudio(model, masks)
        case "ply":
            return {"points.ply": encode_ply(model.points, model.colours)}
        case "colmap-text":
            return encode_colmap_text(model)
        case _:
            assert_never(format)


def _write(
    folder: Path, files: dict[str, bytes], images: "UndistortedImages | None", on_image: OnImage
) -> list[str]:
    """Writes the files and the images, and returns the paths of them all."""
    paths = list(files)
    if images:
        paths += [path for name in images.model.names for path in images.layout.paths(name)]
    with replacing_export(folder, paths) as put:
        for name, data in files.items():
            put(name, data)
        if images:
            images.write(put, on_image)
    return paths
