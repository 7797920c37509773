"""The `import.images` kind: hashes each file and reads its header. Nothing is copied."""

from collections.abc import Iterable, Sequence
from typing import Annotated

import msgspec

from slackwater.kinds.contract import MIB, Estimate, Inputs, Item, Job, Work
from slackwater.kinds.photos.results import Photo, Skipped
from slackwater.kinds.photos.scan import PhotoFile, scan


class ImportImages(Job):
    paths: Annotated[list[str], msgspec.Meta(min_length=1)]
    """Folders, searched at any depth, and single files."""

    revision = 1

    def plan(self, inputs: Inputs) -> Iterable[Item]:
        return [Item(file.path, file) for file in scan(self.paths)]

    def estimate(self, items: Sequence[Item]) -> Estimate:
        return Estimate(memory_bytes=48 * MIB, max_batch=32)

    def identity(self, item: Item) -> object:
        file = msgspec.convert(item.value, PhotoFile)
        return file.name, file.size, file.mtime_ns, file.ctime_ns, file.problem

    def run(self, work: Work) -> Photo | Skipped:
        from slackwater.kinds.photos.formats import UnusablePhotoError
        from slackwater.kinds.photos.header import read_photo

        file = work.value(PhotoFile)
        if file.problem is not None:
            return Skipped(file.problem)
        try:
            return read_photo(file.path, file.name)
        except UnusablePhotoError as error:
            return Skipped(error.reason)
