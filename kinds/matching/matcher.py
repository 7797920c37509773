"""Matches batches of pairs on the granted device, and keeps recent photos ready for the next."""

from __future__ import annotations

import functools
import logging
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from slackwater.kinds.contract import Work
from slackwater.kinds.features.results import Features
from slackwater.kinds.matching.descriptors import Descriptors
from slackwater.kinds.matching.neighbours import Neighbours, mutual_matches
from slackwater.kinds.pairs.results import photos_of
from slackwater.storage.errors import MachineError

if TYPE_CHECKING:
    from slackwater.gpu.nearest import NearestSearch
    from slackwater.kinds.matching.cpu import Layout

# 32 photos at 4,096 features. With its layouts, a feature takes at most 520 bytes.
MAX_KEPT_FEATURES = 2**17
MAX_KEPT_PHOTOS = 1024  # photos with few features or none are bounded too

_log = logging.getLogger("slackwater.matching")


class _Photo:
    def __init__(self, descriptors: Descriptors, asset_digest: str) -> None:
        self.descriptors, self.asset_digest = descriptors, asset_digest

    @functools.cached_property
    def layout(self) -> Layout:
        from slackwater.kinds.matching.cpu import Layout

        return Layout(self.descriptors)


class Matcher:
    """Each backend is imported on its first use, since either takes longer than many pairs."""

    def __init__(self, ratio: float, *, may_leave_gpu: bool) -> None:
        self._ratio = ratio
        self._may_leave_gpu = may_leave_gpu
        self._has_left_gpu = False
        self._kept: dict[str, _Photo] = {}

    def match(self, batch: Sequence[Work]) -> Iterator[NDArray[np.uint16]]:
        """Yields `mutual_matches` for each pair, in order."""
        for work, found in zip(batch, self._search(batch), strict=True):
            method = work.input("features", photos_of(work.key)[0], Features).method
            yield mutual_matches(found, self._ratio, squared=method != "orb")

    def _search(self, batch: Sequence[Work]) -> Iterator[Neighbours]:
        done = 0
        if batch and batch[0].contract.device == "gpu" and not self._has_left_gpu:
            try:
                for found in self._search_on_gpu(batch):
                    done += 1
                    yield found
            except MachineError as error:
                if not self._may_leave_gpu:
                    raise
                _log.warning("Matching goes on without the GPU, to the same result: %s", error)
                self._has_left_gpu = True
        yield from map(self._search_on_cpu, batch[done:])

    def _search_on_cpu(self, work: Work) -> Neighbours:
        from slackwater.kinds.matching.cpu import search

        first, second = self._photos(work)
        return search(first.layout, second.layout)

    def _search_on_gpu(self, batch: Sequence[Work]) -> Iterator[Neighbours]:
        from slackwater.gpu.resident import Rows

        def rows(photo: _Photo) -> Rows:
            return Rows(photo.asset_digest, photo.descriptors.values)

        pairs = ((rows(first), rows(second)) for first, second in map(self._photos, batch))
        return (Neighbours.from_keys(*keys) for keys in self._gpu.search(pairs))

    @functools.cached_property
    def _gpu(self) -> NearestSearch:
        from slackwater.gpu.adapters import best_adapter
        from slackwater.gpu.nearest import NearestSearch

        return NearestSearch(best_adapter())

    def _photos(self, work: Work) -> tuple[_Photo, _Photo]:
        first, second = (self._photo(work, digest) for digest in photos_of(work.key))
        first.descriptors.require_same_method(second.descriptors)
        return first, second

    def _photo(self, work: Work, digest: str) -> _Photo:
        """Drops the photos that were used longest ago."""
        photo = self._kept.pop(digest, None)
        if photo is None:
            asset = work.input("features", digest, Features).arrays
            descriptors = Descriptors(work.load(asset)["descriptors"], f"photo {digest}")
            photo = _Photo(descriptors, asset.digest)
            features = sum(len(one.descriptors) for one in (photo, *self._kept.values()))
            while features > MAX_KEPT_FEATURES or len(self._kept) >= MAX_KEPT_PHOTOS:
                features -= len(self._kept.pop(next(iter(self._kept))).descriptors)
        self._kept[digest] = photo
        return photo
