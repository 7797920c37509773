"""Matches batches of pairs on the granted device, and keeps recent photos ready for the next."""

from __future__ import annotations

import contextlib
import functools
import logging
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from slackwater.errors import MachineError
from slackwater.kinds.builtin.features.results import Features
from slackwater.kinds.builtin.pairs.results import photos_of
from slackwater.kinds.contract import Fallback, Pause, Work
from slackwater.vision.matching.descriptors import Descriptors
from slackwater.vision.matching.neighbours import Neighbours, mutual_matches
from slackwater.vision.matching.slices import Sliced, finish, search_in_blocks

if TYPE_CHECKING:
    from slackwater.gpu.nearest import NearestSearch
    from slackwater.gpu.resident import Rows
    from slackwater.vision.matching.cpu import Layout

# 32 photos at 4,096 features. With its layouts, a feature takes at most 520 bytes.
MAX_KEPT_FEATURES = 2**17
MAX_KEPT_PHOTOS = 1024  # photos with few features or none are bounded too
# A smaller pair takes the processor about as long as it takes to send to a device and read back.
MIN_GPU_COMPARISONS = 2**18
GPU_SLICE_COMPARISONS = 2**22  # sized for an integrated GPU

_log = logging.getLogger("slackwater.matching")


class _Photo:
    def __init__(self, descriptors: Descriptors, asset_digest: str) -> None:
        self.descriptors, self.asset_digest = descriptors, asset_digest

    @functools.cached_property
    def layout(self) -> Layout:
        from slackwater.vision.matching.cpu import Layout

        return Layout(self.descriptors)

    def rows(self, block: slice = slice(None)) -> Rows:
        from slackwater.gpu.resident import Rows

        return Rows(f"{self.asset_digest} {block}", self.descriptors.values[block])


class Matcher:
    """Each backend is imported on its first use, since either takes longer than many pairs."""

    def __init__(self, ratio: float, *, may_leave_gpu: bool) -> None:
        self._ratio = ratio
        self._may_leave_gpu = may_leave_gpu
        self._has_left_gpu = False
        self._kept: dict[str, _Photo] = {}

    def warm_up(self, work: Work) -> None:
        """Matches one blank feature on each backend that a sequence like this one's could use."""
        first, _ = finish(self._photos(work))
        row = np.zeros((1, first.descriptors.values.shape[1]), np.uint8)
        blank = _Photo(Descriptors(row), f"blank {row.size}")
        on_gpu = work.contract.device == "gpu"
        if self._may_leave_gpu or not on_gpu:
            finish(self._search_on_cpu(blank, blank, in_gap=False))
        if on_gpu and self._reason_to_stay_off_gpu(work) is None:
            # A fault shows again at the first pair, where it is counted.
            with contextlib.suppress(MachineError):
                finish(self._search_on_gpu_in_slices(blank, blank))

    def match(self, batch: Sequence[Work]) -> Iterator[NDArray[np.uint16] | type[Pause]]:
        """Yields `mutual_matches` for each pair, in order. In a gap, pauses come before each."""
        for work in batch:
            if work.contract.device == "gpu":
                work.fallback = self._reason_to_stay_off_gpu(work)
        # It starts at the first pair that is taken from it, and reads ahead from there.
        from_gpu = self._search_on_gpu([work for work in batch if _is_for_gpu(work)])
        for position, work in enumerate(batch):
            try:
                found = yield from self._search(work, from_gpu)
            except MachineError as error:
                if not _is_for_gpu(work):
                    raise
                self._leave_gpu(error, batch[position:])
                found = yield from self._search(work, from_gpu)
            yield mutual_matches(found, self._ratio, squared=_features(work)[0].method != "orb")

    def _reason_to_stay_off_gpu(self, work: Work) -> Fallback | None:
        if not self._may_leave_gpu:
            return None
        first, second = _features(work)
        if first.count * second.count < MIN_GPU_COMPARISONS:
            return "ineligible"
        # The device is not tried again, so it does not fail for this pair.
        return "other" if self._has_left_gpu else None

    def _leave_gpu(self, error: MachineError, unfinished: Sequence[Work]) -> None:
        if not self._may_leave_gpu:
            raise error
        _log.warning("Matching goes on without the GPU, to the same result: %s", error)
        self._has_left_gpu = True
        for work in filter(_is_for_gpu, unfinished):
            work.fallback = "backend failure"

    def _search(self, work: Work, from_gpu: Iterator[Neighbours]) -> Sliced[Neighbours]:
        if work.contract.seconds is None:
            if _is_for_gpu(work):
                return next(from_gpu)
            return finish(self._search_on_cpu(*finish(self._photos(work)), in_gap=False))
        first, second = yield from self._photos(work)
        if _is_for_gpu(work):
            return (yield from self._search_on_gpu_in_slices(first, second))
        return (yield from self._search_on_cpu(first, second, in_gap=True))

    def _search_on_cpu(self, first: _Photo, second: _Photo, *, in_gap: bool) -> Sliced[Neighbours]:
        from slackwater.vision.matching.cpu import search, search_in_slices

        if in_gap:
            return (yield from search_in_slices(first.layout, second.layout))
        return search(first.layout, second.layout)

    def _search_on_gpu(self, batch: Sequence[Work]) -> Iterator[Neighbours]:
        photos = (finish(self._photos(work)) for work in batch)
        for keys in self._gpu.search((first.rows(), second.rows()) for first, second in photos):
            yield Neighbours.from_keys(*keys)

    def _search_on_gpu_in_slices(self, first: _Photo, second: _Photo) -> Sliced[Neighbours]:
        from slackwater.gpu.nearest import QUERIES_PER_WORKGROUP

        def search_block(block: slice) -> Neighbours:
            # Read to its end, so that nothing is left running on the device in a pause.
            (keys,) = self._gpu.search([(first.rows(block), second.rows())])
            return Neighbours.from_keys(*keys)

        shape = len(first.descriptors), len(second.descriptors)
        return search_in_blocks(search_block, shape, GPU_SLICE_COMPARISONS, QUERIES_PER_WORKGROUP)

    @functools.cached_property
    def _gpu(self) -> NearestSearch:
        from slackwater.gpu.adapters import best_adapter
        from slackwater.gpu.nearest import NearestSearch

        return NearestSearch(best_adapter())

    def _photos(self, work: Work) -> Sliced[tuple[_Photo, _Photo]]:
        one, other = photos_of(work.key)
        first, second = (yield from self._photo(work, one)), (yield from self._photo(work, other))
        first.descriptors.require_same_method(second.descriptors)
        return first, second

    def _photo(self, work: Work, digest: str) -> Sliced[_Photo]:
        """Drops the photos that were used longest ago."""
        photo = self._kept.pop(digest, None)
        if photo is None:
            asset = work.input("features", digest, Features).arrays
            values = work.load(asset)["descriptors"]
            yield Pause
            descriptors = yield from Descriptors.in_slices(values, f"photo {digest}")
            photo = _Photo(descriptors, asset.digest)
            features = sum(len(one.descriptors) for one in (photo, *self._kept.values()))
            while features > MAX_KEPT_FEATURES or len(self._kept) >= MAX_KEPT_PHOTOS:
                features -= len(self._kept.pop(next(iter(self._kept))).descriptors)
        self._kept[digest] = photo
        return photo


def _features(work: Work) -> list[Features]:
    return [work.input("features", photo, Features) for photo in photos_of(work.key)]


def _is_for_gpu(work: Work) -> bool:
    return work.contract.device == "gpu" and work.fallback is None
