"""The `import.images` kind: hashes each file and reads its header. Nothing is copied."""

from collections.abc import Iterable
from pathlib import PurePath

import msgspec

from slackwater.kinds.contract import MIB, Estimate, Inputs, Item, Job, Work
from slackwater.kinds.photos.file_names import RAW_SUFFIXES
from slackwater.kinds.photos.results import Photo, Skipped
from slackwater.kinds.photos.scan import PhotoFile, scan


class ImportImages(Job):
    paths: list[str]
    """Folders, searched at any depth, and single files."""
    known: tuple[str, ...] = ()
    """Further files, which may be gone."""

    revision = 3

    def plan(self, inputs: Inputs) -> Iterable[Item]:
        for file in scan(self.paths, self.known):
            # LibRaw is given the whole file, and Pillow a copy of it.
            is_raw = PurePath(file.path).suffix.lower() in RAW_SUFFIXES
            yield Item(file.path, file, memory_bytes=2 * file.size * is_raw)

    def estimate(self) -> Estimate:
        return Estimate(memory_bytes=48 * MIB, max_batch=32)

    def identity(self, item: Item) -> object:
        return msgspec.structs.replace(item.value, path=PurePath(item.key).name)

    def run(self, work: Work) -> Photo | Skipped:
        from slackwater.kinds.photos.formats import UnusablePhotoError
        from slackwater.kinds.photos.header import read_photo

        file = work.value(PhotoFile)
        if file.problem is not None:
            return Skipped(file.problem, unreachable=True)
        try:
            return read_photo(file.path, PurePath(file.path).name)
        except UnusablePhotoError as error:
            return Skipped(error.reason)
