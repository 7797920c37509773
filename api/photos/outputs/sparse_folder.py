"""Keeping `sparse/N` up to date, without mixing two models or losing a file that is not ours.

A manifest in each folder has the digests of the files that we put there. Outdated files are removed
before the manifest changes, and new ones are written after. So at any moment the folder holds part
or all of one model, and the manifest lists each of those files.
"""

import hashlib
from collections.abc import Mapping, Sequence
from pathlib import Path

from slackwater.kinds.builtin.importing.scan import MANIFEST
from slackwater.photos.formats import origin
from slackwater.photos.outputs.layout import model_folder, model_numbers
from slackwater.photos.outputs.replacing import move_to_kept, update
from slackwater.storage.files import TEMPORARY_SUFFIX, Files, publish

# The files that COLMAP reads as a model. If a folder has both formats, it ignores the text files.
_PARTS = ("cameras", "images", "points3D", "rigs", "frames")
_BINARY = [f"{part}.bin" for part in _PARTS]
_TEXT = [f"{part}.txt" for part in _PARTS]


def write_models(files: Files, project: Path, models: Sequence[Mapping[str, bytes]]) -> str:
    """Makes `sparse/N` hold the files of `models[N]`. Returns one SHA-256 over them all."""
    digest = hashlib.sha256()
    for number, model in enumerate(models):
        manifest = {name: _manifest_line(name, data) for name, data in sorted(model.items())}
        _write_model(files, model_folder(project, number), model, manifest)
        digest.update(b"".join(manifest.values()))
    for number in model_numbers(project):
        folder = model_folder(project, number)
        if number >= len(models) and (folder / MANIFEST).is_file():
            _remove_model(files, folder)
    return digest.hexdigest()


def _write_model(
    files: Files, folder: Path, model: Mapping[str, bytes], manifest: Mapping[str, bytes]
) -> None:
    """Makes the folder hold `model`. `manifest` has the manifest line of each of its files."""
    present = _present(folder)
    if present != manifest and not _is_ours(folder, present):
        move_to_kept(files, folder.parents[1], folder)
        present = {}
    files.make_folder(folder)
    _remove(files, folder, [name for name in present if present[name] != manifest.get(name)])
    update(files, folder / MANIFEST, b"".join(manifest.values()))
    for name, data in model.items():
        if present.get(name) != manifest[name]:
            publish(files, folder / name, data)


def _remove_model(files: Files, folder: Path) -> None:
    present = _present(folder)
    if _is_ours(folder, present):
        _remove(files, folder, list(present))
        files.remove(folder / MANIFEST)
        if not folder.is_symlink() and not any(folder.iterdir()):
            folder.rmdir()


def _remove(files: Files, folder: Path, names: Sequence[str]) -> None:
    """Removes the named files durably, and what a killed run left half-written."""
    for path in [*(folder / name for name in names), *folder.glob(f".*{TEMPORARY_SUFFIX}")]:
        files.remove(path)
    if names:
        files.sync_folder(folder)


def _present(folder: Path) -> dict[str, bytes]:
    """The manifest line of each model file that is in the folder now, by name."""
    paths = [folder / name for name in (*_BINARY, origin.FILE_NAME)]
    return {p.name: _manifest_line(p.name, p.read_bytes()) for p in paths if p.is_file()}


def _is_ours(folder: Path, present: Mapping[str, bytes]) -> bool:
    """Whether the folder has no model, or only one that we wrote and nobody has edited."""
    if (folder / MANIFEST).is_file():
        listed = (folder / MANIFEST).read_bytes().splitlines(keepends=True)
        return all(line in listed for line in present.values())
    return not (present or folder.is_file() or any((folder / name).exists() for name in _TEXT))


def _manifest_line(name: str, data: bytes) -> bytes:
    """A file's line in the format of `sha256sum`."""
    return f"{hashlib.sha256(data).hexdigest()}  {name}\n".encode()
