"""The pair generator's job: one item, since the choice looks at all photos at once."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Annotated, Any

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

BASE_BYTES = 128 * MIB  # numba
BYTES_PER_PHOTO = 96 * 1024  # the photo's codes twice, and their order in one hash table
BYTES_PER_ORDERED_PAIR = 16  # three tables of scores, and masks


class _PhotosToPair(msgspec.Struct, frozen=True):
    distinct: list[PairablePhoto] = msgspec.field(name="shots")
    repeated: list[str]
    """The digests of the photos to pair with themselves."""


class GeneratePairs(Job):
    """Chooses the pairs of photos to match.

    It needs `photos` and `features` in `after=`, and `index` in `each=`. `PairOptions` describes
    the parameters that it shares.
    """

    revision = 2

    scanset_filter: ScanSetFilter = "any"
    exclude_same_asset: bool = True
    """Files with the same bytes are one photo. If false, such a photo is paired with itself."""
    all_pairs_up_to: Annotated[int, Meta(ge=2)] = 12
    top_k: Annotated[int, Meta(ge=1, le=256)] = 6
    minimum_evidence_count: Annotated[int, Meta(ge=0, le=1024)] = 1
    neighbours: Annotated[int, Meta(ge=0, le=256)] = 2

    def plan(self, inputs: Inputs) -> Iterator[Item]:
        features = inputs.results("features", Features | Skipped)
        usable = {key for key, one in features.items() if isinstance(one, Features) and one.count}
        files = inputs.results("photos", Photo | Skipped).values()
        copies: dict[str, list[PairablePhoto]] = defaultdict(list)
        for photo in in_capture_order(one for one in files if isinstance(one, Photo)):
            if photo.digest in usable:
                copies[photo.digest].append(photo)
        distinct = [first for first, *_ in copies.values()]
        repeated = [
            digest
            for digest, same in copies.items()
            if not self.exclude_same_asset and all_pairs(same, self._options())
        ]
        indexed = distinct if self._options().is_large(len(distinct)) else []
        memory = len(indexed) * (BYTES_PER_PHOTO + len(indexed) * BYTES_PER_ORDERED_PAIR)
        needs = [("index", photo.digest) for photo in indexed]
        yield Item("", _PhotosToPair(distinct, repeated), needs, memory)

    def estimate(self) -> Estimate:
        return Estimate(memory_bytes=BASE_BYTES)

    def run(self, work: Work) -> Candidates:
        def load_codes(digest: str) -> Any:
            # A copy, since keeping a mapped asset would keep its file open.
            return work.load(work.input("index", digest, Indexed).arrays)["codes"].copy()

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
