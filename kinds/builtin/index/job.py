"""The index's job: one item for each photo, whose result depends on no other photo."""

from collections.abc import Iterator

from slackwater.kinds.builtin.features.results import Features
from slackwater.kinds.builtin.index.results import Indexed
from slackwater.kinds.builtin.photo import Skipped
from slackwater.kinds.contract import MIB, Estimate, Inputs, Item, Job, Work


class UpdateIndex(Job):
    """Hashes ORB or SIFT descriptors to 256-bit codes. It needs `features` in `each=`."""

    revision = 2

    def plan(self, inputs: Inputs) -> Iterator[Item]:
        for photo in inputs.keys("features"):
            yield Item(photo, needs=[("features", photo)])

    def estimate(self) -> Estimate:
        return Estimate(memory_bytes=16 * MIB, max_batch=64)

    def run(self, work: Work) -> Indexed | Skipped:
        from slackwater.vision.retrieval.binary_codes import codes_of

        features: Features | Skipped = work.input("features", work.key, Features | Skipped)
        if isinstance(features, Skipped):
            return features
        arrays = work.load(features.arrays)
        codes = codes_of(arrays["descriptors"])
        return Indexed(work.save(codes=codes, xy=arrays["xy"][: len(codes)] / features.pixel_size))
