"""The import's job: one item for each file, keyed by its absolute path."""

from collections.abc import Iterable
from functools import cached_property
from pathlib import PurePath

import msgspec

from slackwater.kinds.builtin.importing.scan import PhotoFile, scan
from slackwater.kinds.builtin.photo import Photo, Skipped
from slackwater.kinds.contract import MIB, Estimate, Inputs, Item, Job, Work
from slackwater.vision.images.file_types import format_by_suffix

# Peak memory of decoding at full size to make a tiny image (a grey thumbnail). It covers the
# decoder's buffers, the image at four bytes a pixel, and its grey copies.
DECODING_BYTES_PER_PIXEL = 12


class ImportImages(Job):
    """Hashes each file and reads its header, to give a `Photo` or `Skipped`. Nothing is copied."""

    paths: list[str]
    """Folders, searched at any depth, and single files."""
    known: tuple[str, ...] = ()
    """Files of earlier imports, which may be gone.

    An unchanged file's result is reused, so a known file is read again only if it has changed. It
    then gets a tiny image, by which the photo list tells an edit from another shot.
    """
    excluded: tuple[str, ...] = ()
    """Files and folders that lie in `paths` but hold no photos, such as the user's masks."""

    revision = 6

    def plan(self, inputs: Inputs) -> Iterable[Item]:
        for file in scan(self.paths, self.known, self.excluded):
            yield Item(file.path, file, memory_bytes=self._peak_bytes(file))

    def estimate(self) -> Estimate:
        return Estimate(memory_bytes=48 * MIB, max_batch=32)

    def identity(self, item: Item) -> object:
        # Only the file's name counts, so that results are reused after its folder has moved.
        return msgspec.structs.replace(item.value, path=PurePath(item.key).name)

    def run(self, work: Work) -> Photo | Skipped:
        from slackwater.kinds.builtin.importing.header import read_photo
        from slackwater.vision.images.image_files import UnusablePhotoError

        file = work.value(PhotoFile)
        if file.problem is not None:
            return Skipped(file.problem, unreachable=True)
        try:
            name = PurePath(file.path).name
            return read_photo(file.path, name, with_tiny_image=file.path in self._known)
        except UnusablePhotoError as error:
            return Skipped(error.reason)

    @cached_property
    def _known(self) -> frozenset[str]:
        return frozenset(self.known)

    def _peak_bytes(self, file: PhotoFile) -> int:
        form = format_by_suffix(file.path)
        if form == "raw":
            return 2 * file.size  # LibRaw is given the whole file, and Pillow a copy of it
        if form == "video" or file.problem is not None:
            return 0
        is_known = file.path in self._known
        if not is_known and PurePath(file.path).suffix.lower() in (".jpg", ".jpeg"):
            return file.size
        from slackwater.vision.images.image_files import fully_decoded_size
        from slackwater.vision.images.panorama_tags import has_shape_of_a_sphere

        # The plan cannot tell which known files have changed, so it allows for decoding each one.
        # A new file is decoded only to see whether it is a panorama.
        width, height = fully_decoded_size(file.path)
        is_decoded = is_known or has_shape_of_a_sphere(width, height)
        return file.size + is_decoded * width * height * DECODING_BYTES_PER_PIXEL
