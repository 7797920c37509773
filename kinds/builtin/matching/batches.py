"""Running a batch of pairs on the granted device, and falling back to the CPU if a GPU fails.

A "slice" is about a millisecond of work, after which a sequence that runs in a gap can pause. The
fallback reason "backend failure" means that the GPU failed, and is unrelated to a stream's backend.
"""

import contextlib
import logging
from collections.abc import Generator, Iterator, Sequence
from typing import TypeVar

import numpy as np

from slackwater.errors import MachineError
from slackwater.kinds.builtin.features.results import Features
from slackwater.kinds.builtin.matching.results import Matches
from slackwater.kinds.builtin.pairs.results import photos_of
from slackwater.kinds.contract import Fallback, Pause, Work
from slackwater.vision.matching.descriptors import Descriptors
from slackwater.vision.matching.neighbours import Neighbours, mutual_matches
from slackwater.vision.matching.search import (
    CpuSearcher,
    GpuSearcher,
    Searchable,
    SearchableCache,
    is_worth_a_gpu,
)
from slackwater.vision.matching.slices import Sliced, finish

T = TypeVar("T")

_log = logging.getLogger("slackwater.matching")


class BatchMatcher:
    """Matches the batches of one job. With `may_fall_back`, the CPU may stand in for the GPU."""

    def __init__(self, ratio: float, guided_ratio: float | None, *, may_fall_back: bool) -> None:
        self._ratio, self._guided_ratio = ratio, guided_ratio
        self._may_fall_back = may_fall_back
        self._gpu_has_failed = False
        self._cpu, self._gpu, self._cache = CpuSearcher(), GpuSearcher(), SearchableCache()

    def warm_up(self, work: Work) -> None:
        """Compiles the kernels that this item could use, by matching one dummy descriptor."""
        first, _ = finish(self._load_pair(work))
        blank = Searchable.blank_like(first)
        on_gpu = work.contract.device == "gpu"
        if self._may_fall_back or not on_gpu:
            self._cpu.search(blank, blank)
        if on_gpu and self._reason_to_fall_back(work) is None:
            # Ignore a GPU error here. It will recur at the first real pair, which reports it.
            with contextlib.suppress(MachineError):
                finish(self._gpu.search_in_slices(blank, blank))

    def match(self, batch: Sequence[Work]) -> Iterator[Matches | type[Pause]]:
        """Yields each pair's matches in order. In a gap, it also yields `Pause` between slices."""
        for work in batch:
            if work.contract.device == "gpu":
                work.fallback = self._reason_to_fall_back(work)
        for_gpu = [work for work in batch if _is_for_gpu(work)]
        # This search is lazy: it starts when its first result is taken, and then reads ahead.
        gpu_results = self._gpu.search_all(finish(self._load_pair(work)) for work in for_gpu)
        for position, work in enumerate(batch):
            try:
                found = yield from _with_pauses(self._search(work, gpu_results))
            except MachineError as error:
                if not (_is_for_gpu(work) and self._may_fall_back):
                    raise
                self._give_up_gpu(error, batch[position:])
                found = yield from _with_pauses(self._search(work, gpu_results))
            yield self._save_matches(work, found)

    def _save_matches(self, work: Work, found: Neighbours) -> Matches:
        squared = _features(work)[0].method != "orb"
        arrays = {"indices": mutual_matches(found, self._ratio, squared=squared)}
        if self._guided_ratio:
            loose = mutual_matches(found, self._guided_ratio, squared=squared)
            arrays["ambiguous"] = loose[~np.isin(loose[:, 0], arrays["indices"][:, 0])]
        return Matches(len(arrays["indices"]), work.save(**arrays))

    def _reason_to_fall_back(self, work: Work) -> Fallback | None:
        """Why a pair that was granted the GPU should use the CPU, or None if it should not."""
        if not self._may_fall_back:
            return None
        first, second = _features(work)
        if not is_worth_a_gpu(first.count, second.count):
            return "ineligible"  # too few features for the GPU to be faster
        # The batch in which the GPU failed has reported "backend failure". Later ones say "other".
        return "other" if self._gpu_has_failed else None

    def _give_up_gpu(self, error: MachineError, unfinished: Sequence[Work]) -> None:
        _log.warning("Matching goes on without the GPU, to the same result: %s", error)
        self._gpu_has_failed = True
        for work in filter(_is_for_gpu, unfinished):
            work.fallback = "backend failure"

    def _search(self, work: Work, gpu_results: Iterator[Neighbours]) -> Sliced[Neighbours]:
        """Searches in slices if the sequence runs in a gap between streams, and else in one go."""
        if work.contract.seconds is not None:
            pair = yield from self._load_pair(work)
            searcher = self._gpu if _is_for_gpu(work) else self._cpu
            return (yield from searcher.search_in_slices(*pair))
        if _is_for_gpu(work):
            return next(gpu_results)
        return self._cpu.search(*finish(self._load_pair(work)))

    def _load_pair(self, work: Work) -> Sliced[tuple[Searchable, Searchable]]:
        one, other = photos_of(work.key)
        first = yield from self._load_photo(work, one)
        second = yield from self._load_photo(work, other)
        first.descriptors.require_same_method(second.descriptors)
        return first, second

    def _load_photo(self, work: Work, digest: str) -> Sliced[Searchable]:
        photo = self._cache.get(digest)
        if photo is None:
            asset = work.input("features", digest, Features).arrays
            values = work.load(asset)["descriptors"]
            yield  # loading the file is a slice of its own
            descriptors = yield from Descriptors.in_slices(values, f"photo {digest}")
            photo = Searchable(descriptors, asset.digest)
            self._cache.add(digest, photo)
        return photo


def _with_pauses(slices: Sliced[T]) -> Generator[type[Pause], None, T]:
    """Yields `Pause` after each slice, and returns the result."""
    with contextlib.closing(slices):
        try:
            while True:
                next(slices)
                yield Pause
        except StopIteration as end:
            result: T = end.value
            return result


def _features(work: Work) -> list[Features]:
    return [work.input("features", photo, Features) for photo in photos_of(work.key)]


def _is_for_gpu(work: Work) -> bool:
    return work.contract.device == "gpu" and work.fallback is None
