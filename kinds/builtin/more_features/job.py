"""The job that adds features: one item for each chosen photo, keyed by its digest."""

from collections.abc import Iterable

from msgspec.structs import replace

from slackwater.errors import UsageError
from slackwater.kinds.builtin.features.job import ExtractSift
from slackwater.kinds.builtin.features.results import Features
from slackwater.kinds.builtin.photo import LocatedPhoto, Photo, Skipped
from slackwater.kinds.contract import MIB, Estimate, Inputs, Item, Job, Work

FINE_SIDE = 1600  # all that a working copy normally has
# The side of the image from which other views are simulated. Fine detail does not survive so wide a
# change of view.
VIEW_SIDE = 800


class AddFeatures(Job):
    """Appends finer features, and those of simulated views, to the features of some photos.

    It needs `photos` in `after=`, and `features` in `each=`. Its results are `Features` too, in
    which the given ones keep their indices.
    """

    digests: tuple[str, ...] = ()
    """The photos that get more features."""

    revision = 1

    def plan(self, inputs: Inputs) -> Iterable[Item]:
        photos = {
            photo.digest: LocatedPhoto(path, photo)
            for path, photo in inputs.results("photos", Photo | Skipped).items()
            if isinstance(photo, Photo)
        }
        for digest in self.digests:
            if digest not in photos:
                raise UsageError(f"no photo has the digest {digest}: give those of `photos`")
            yield Item(digest, photos[digest], needs=[("features", digest)])

    def estimate(self) -> Estimate:
        pyramid_bytes = FINE_SIDE**2 * ExtractSift.pyramid_bytes_per_pixel
        return Estimate(memory_bytes=48 * MIB + pyramid_bytes, max_batch=1)

    def identity(self, item: Item) -> object:
        return item.key, item.value.photo.working_copy

    def run(self, work: Work) -> Features:
        from slackwater.kinds.builtin.pixels import load_pixels
        from slackwater.vision.features.more_features import add_features

        source, first = work.value(LocatedPhoto), work.input("features", work.key, Features)
        fine, coarse = (
            load_pixels(work, source.path, source.photo, side) for side in (FINE_SIDE, VIEW_SIDE)
        )
        arrays = add_features(work.load(first.arrays), first.pixel_size, fine, coarse, first.method)
        return replace(first, count=len(arrays["xy"]), arrays=work.save(**arrays))
