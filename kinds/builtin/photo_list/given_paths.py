"""The folders and files that the user gave to one run."""

import os
from collections.abc import Collection, Sequence
from pathlib import PurePath


def lies_in(path: str, place: str) -> bool:
    """Whether `path` is `place`, or below it. Both are absolute and normalised."""
    return path == place or path.startswith(place.rstrip(os.sep) + os.sep)


def relative(path: str, folder: str) -> str:
    """`path` relative to a folder that it lies in, with forward slashes."""
    return path[len(folder) :].lstrip(os.sep).replace(os.sep, "/")


class GivenPaths:
    """The user's paths, split into files and folders.

    `found` holds the files that the import listed, and any other path counts as a folder. `path in
    given` is true for a given file, and for any file below a given folder.
    """

    def __init__(self, paths: Sequence[str], found: Collection[str]) -> None:
        self.files = {path for path in paths if path in found}
        self.folders = sorted(set(paths) - self.files)

    def folder_of(self, path: str) -> str | None:
        """The outermost given folder that holds the file, else a given file's parent, else None."""
        holding = (folder for folder in self.folders if lies_in(path, folder))
        return next(holding, str(PurePath(path).parent) if path in self.files else None)

    def __contains__(self, path: str) -> bool:
        return self.folder_of(path) is not None

    def common_folder(self) -> str | None:
        """The deepest folder that holds all given paths. None without any, or across drives."""
        parents = {str(PurePath(file).parent) for file in self.files}
        try:
            return os.path.commonpath([*self.folders, *parents])
        except ValueError:
            return None
