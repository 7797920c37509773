"""Keeping `images/developed` up to date: the images that a model names in place of originals."""

from collections.abc import Callable, Mapping
from pathlib import Path

import msgspec

from slackwater.errors import UsageError
from slackwater.kinds.builtin.campaign.results import DEVELOPED_FOLDER
from slackwater.kinds.builtin.photos.scan import MANIFEST
from slackwater.storage.assets import Asset
from slackwater.storage.files import Files, publish

IMAGES_FOLDER = "images"


def write_images(
    files: Files, project: Path, images: Mapping[str, Asset], read: Callable[[Asset], memoryview]
) -> None:
    """Makes the folder hold these images, by their names in the model, and none of our others.

    A manifest has the digest of each, so that an unchanged run reads none. It lists a file as
    unknown before the file changes, so a crash leaves nothing trusted or forgotten wrongly.
    """
    root = project / IMAGES_FOLDER
    folder = root / DEVELOPED_FOLDER
    manifest = folder / MANIFEST
    if not manifest.is_file():
        if not images:
            return
        if any(folder.glob("[!.]*")):
            raise UsageError(f"{folder} holds files that Slackwater did not write: rename it")
    listed = _read_manifest(manifest)
    wanted = {name: asset.digest for name, asset in images.items()}
    outdated = [
        name
        for name in sorted(listed | wanted)
        if listed.get(name) != wanted.get(name) or not (root / name).is_file()
    ]
    if not outdated:
        return
    files.make_folder(folder)
    publish(files, manifest, msgspec.json.encode(listed | dict.fromkeys(outdated, "")))
    # Removals go first, since a drive that ignores case may take two names for one.
    for name in sorted(outdated, key=images.__contains__):
        if name in images:
            files.make_folder((root / name).parent)
            publish(files, root / name, bytes(read(images[name])))
        else:
            files.remove(root / name)
    publish(files, manifest, msgspec.json.encode(wanted))


def _read_manifest(manifest: Path) -> dict[str, str]:
    """A damaged one vouches for nothing, and none for a file outside its folder."""
    try:
        listed = msgspec.json.decode(manifest.read_bytes(), type=dict[str, str])
    except (FileNotFoundError, msgspec.DecodeError):
        return {}
    return {
        name: digest
        for name, digest in listed.items()
        if Path(name).parts[:1] == (DEVELOPED_FOLDER,) and ".." not in Path(name).parts
    }
