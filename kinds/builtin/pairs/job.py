"""The `candidate_pair.generate` kind: one item, since the choice looks at all photos at once."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import combinations
from typing import Annotated

import msgspec
from msgspec import Meta

from slackwater.kinds.builtin.features.results import Features
from slackwater.kinds.builtin.index.results import Indexed
from slackwater.kinds.builtin.pairs.results import Candidates, pair_key
from slackwater.kinds.builtin.photos.results import Photo, Skipped
from slackwater.kinds.contract import MIB, Estimate, Inputs, Item, Job, Work
from slackwater.vision.retrieval.shots import ScanSetFilter, Shot, in_capture_order, may_pair

BASE_BYTES = 128 * MIB  # numba
BYTES_PER_PHOTO = 96 * 1024  # its codes twice, and one table's order
BYTES_PER_ORDERED_PAIR = 16  # three tables of scores, and masks


class _Photos(msgspec.Struct, frozen=True):
    shots: list[Shot]
    repeated: list[str]
    """Those to pair with themselves."""


class GeneratePairs(Job):
    """Chooses the pairs to match. Wire it with `after=` photos and features, and `each=` index."""

    revision = 2

    scanset_filter: ScanSetFilter = "any"
    """Pairs only photos of the same scan set, or only those of different ones."""
    exclude_same_asset: bool = True
    """Files with the same bytes are one photo. If false, such a photo is paired with itself."""
    all_pairs_up_to: Annotated[int, Meta(ge=2)] = 12
    """Sets of at most this many photos get every pair. The rest below is for larger ones."""
    top_k: Annotated[int, Meta(ge=1, le=256)] = 6
    """Each photo is paired with this many that it seems to overlap most."""
    minimum_evidence_count: Annotated[int, Meta(ge=0, le=1024)] = 1
    """Of those, any with fewer hits in the index is dropped, unless it holds the graph together."""
    neighbours: Annotated[int, Meta(ge=0, le=256)] = 2
    """And with this many that were taken next, and as many that lie nearest by GPS."""

    def plan(self, inputs: Inputs) -> Iterator[Item]:
        features = inputs.results("features", Features | Skipped)
        usable = {key for key, one in features.items() if isinstance(one, Features) and one.count}
        files = inputs.results("photos", Photo | Skipped).values()
        copies: dict[str, list[Shot]] = defaultdict(list)
        for shot in in_capture_order(one for one in files if isinstance(one, Photo)):
            if shot.digest in usable:
                copies[shot.digest].append(shot)
        shots = [first for first, *_ in copies.values()]
        repeated = [
            digest
            for digest, same in copies.items()
            if not self.exclude_same_asset and any(self._all_pairs(same))
        ]
        ranked = shots if len(shots) > self.all_pairs_up_to else []
        memory = len(ranked) * (BYTES_PER_PHOTO + len(ranked) * BYTES_PER_ORDERED_PAIR)
        needs = [("index", shot.digest) for shot in ranked]
        yield Item("", _Photos(shots, repeated), needs, memory)

    def estimate(self) -> Estimate:
        return Estimate(memory_bytes=BASE_BYTES)

    def run(self, work: Work) -> Candidates:
        photos = work.value(_Photos)
        is_small = len(photos.shots) <= self.all_pairs_up_to
        pairs = self._all_pairs(photos.shots) if is_small else self._likely_pairs(photos, work)
        keys = [pair_key(one.digest, other.digest) for one, other in pairs]
        return Candidates(sorted(keys + [pair_key(one, one) for one in photos.repeated]))

    def _all_pairs(self, shots: list[Shot]) -> Iterator[tuple[Shot, Shot]]:
        for one, other in combinations(shots, 2):
            if may_pair(self.scanset_filter, one.scan_set, other.scan_set):
                yield one, other

    def _likely_pairs(self, photos: _Photos, work: Work) -> Iterator[tuple[Shot, Shot]]:
        from slackwater.vision.retrieval.evidence import count_evidence
        from slackwater.vision.retrieval.pair_selection import Rules, choose_pairs

        shots = photos.shots
        # Copies, since keeping mapped assets would keep their files open.
        segments = (work.input("index", shot.digest, Indexed) for shot in shots)
        codes = [work.load(segment.arrays)["codes"].copy() for segment in segments]
        rules = Rules(self.top_k, self.minimum_evidence_count, self.neighbours, self.scanset_filter)
        for one, other in choose_pairs(shots, count_evidence(codes), rules):
            yield shots[one], shots[other]
