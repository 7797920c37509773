"""The pair generator's job: one item, since the choice looks at all photos at once."""

from collections import defaultdict
from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated

import msgspec
from msgspec import Meta

from slackwater.kinds.builtin.features.results import Features
from slackwater.kinds.builtin.index.results import Indexed
from slackwater.kinds.builtin.pairs.results import Candidates, pair_key
from slackwater.kinds.builtin.photo import Photo, Skipped
from slackwater.kinds.contract import MIB, Estimate, Inputs, Item, Job, Work
from slackwater.vision.retrieval.capture_order import PairablePhoto, in_capture_order
from slackwater.vision.retrieval.pair_options import PairOptions, ScanSetFilter
from slackwater.vision.retrieval.pair_selection import all_pairs, choose_pairs

if TYPE_CHECKING:
    from slackwater.vision.retrieval.overlap import PhotoCodes

BASE_BYTES = 128 * MIB  # mostly for loading numba
# A photo's codes are 256-bit hashes of its descriptors, from the visual index. This covers three
# copies of them and their positions (3 x 40 KiB), and the arrays that sort them into hash buckets.
BYTES_PER_PHOTO = 160 * 1024
# One cell in each of seven photo-by-photo score matrices, and in their boolean masks.
BYTES_PER_ORDERED_PAIR = 32


class _PhotosToPair(msgspec.Struct, frozen=True):
    """The value of the job's only item."""

    distinct: list[PairablePhoto] = msgspec.field(name="shots")
    """One photo for each digest, in capture order. "shots" is the stored name of this field."""
    repeated: list[str]
    """The digests of the photos to pair with themselves. See `exclude_same_asset`."""


class GeneratePairs(Job):
    """Chooses the pairs of photos to match.

    It needs `photos` and `features` in `after=`, and `index` in `each=`.
    """

    revision = 3

    scanset_filter: ScanSetFilter = "any"
    """Allows "any" pair, only pairs in the "same" scan set, or only pairs with "others"."""
    exclude_same_asset: bool = True
    """Whether to leave out the pair of two files with the same bytes.

    "Asset" here means a photo's content. Such files count as one photo, so if this is false, that
    photo is paired with itself.
    """
    all_pairs_up_to: Annotated[int, Meta(ge=2)] = 12
    """With at most this many photos, every pair is chosen."""
    top_k: Annotated[int, Meta(ge=1, le=256)] = 6
    """Each photo is paired with this many photos that it seems to overlap most."""
    minimum_evidence_count: Annotated[int, Meta(ge=0, le=1024)] = 1
    """The least overlap score, in votes from similar descriptors, that a `top_k` pair needs.

    A pair with fewer is still chosen if it is needed to connect the photos.
    """
    neighbours: Annotated[int, Meta(ge=0, le=256)] = 2
    """Each photo is also paired with this many photos taken next, and as many nearest by GPS."""

    def plan(self, inputs: Inputs) -> Iterator[Item]:
        features = inputs.results("features", Features | Skipped)
        usable = {key for key, one in features.items() if isinstance(one, Features) and one.count}
        files = inputs.results("photos", Photo | Skipped).values()
        copies: dict[str, list[PairablePhoto]] = defaultdict(list)
        for photo in in_capture_order(one for one in files if isinstance(one, Photo)):
            if photo.digest in usable:
                copies[photo.digest].append(photo)
        distinct = [first for first, *_ in copies.values()]
        # `all_pairs` is empty unless two copies of the photo pass the filter on scan sets.
        self_paired = [
            digest
            for digest, equal_files in copies.items()
            if not self.exclude_same_asset and all_pairs(equal_files, self._options())
        ]
        # A small set gets every pair, and so needs no index.
        indexed = distinct if self._options().is_large(len(distinct)) else []
        memory = len(indexed) * (BYTES_PER_PHOTO + len(indexed) * BYTES_PER_ORDERED_PAIR)
        needs = [("index", photo.digest) for photo in indexed]
        yield Item("", _PhotosToPair(distinct, self_paired), needs, memory)

    def estimate(self) -> Estimate:
        return Estimate(memory_bytes=BASE_BYTES)

    def run(self, work: Work) -> Candidates:
        def load_codes(digest: str) -> "PhotoCodes":
            import numpy as np

            from slackwater.vision.retrieval.overlap import PhotoCodes

            arrays = work.load(work.input("index", digest, Indexed).arrays)
            # An index of revision 1 has no positions, so none of its codes counts as still.
            xy = arrays.get("xy", np.full((len(arrays["codes"]), 2), np.nan, np.float32))
            # Copies, since a memory-mapped array would keep one file open for each photo.
            return PhotoCodes(arrays["codes"].copy(), xy.copy())

        photos = work.value(_PhotosToPair)
        digests = [photo.digest for photo in photos.distinct]
        pairs = choose_pairs(photos.distinct, load_codes, self._options())
        keys = [pair_key(digests[one], digests[other]) for one, other in pairs]
        return Candidates(sorted(keys + [pair_key(one, one) for one in photos.repeated]))

    def _options(self) -> PairOptions:
        return PairOptions(
            all_pairs_up_to=self.all_pairs_up_to,
            top_k=self.top_k,
            minimum_evidence_count=self.minimum_evidence_count,
            neighbours=self.neighbours,
            scanset_filter=self.scanset_filter,
        )
