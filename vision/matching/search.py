"""Exact nearest-neighbour search on the CPU or a GPU, with recent photos kept ready for it.

Queries are one photo's descriptors, and targets the other's. `search_in_slices` yields about every
millisecond, so that its caller can pause. The CPU's and the GPU's code are each imported on first
use, since either import takes longer than matching many pairs.
"""

from __future__ import annotations

import functools
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Self

import numpy as np

from slackwater.vision.matching.descriptors import Descriptors
from slackwater.vision.matching.neighbours import Neighbours
from slackwater.vision.matching.slices import Sliced, search_in_blocks

if TYPE_CHECKING:
    from slackwater.gpu.nearest import NearestSearch
    from slackwater.gpu.resident import Rows
    from slackwater.vision.matching.cpu import Layout

# 32 photos at 4,096 features. With its copies for the CPU kernel, a feature is up to 520 bytes.
MAX_CACHED_FEATURES = 2**17
MAX_CACHED_PHOTOS = 1024  # a second bound, for photos with few features or none
# With fewer comparisons, the CPU is done in about the time of a round trip to the GPU.
MIN_GPU_COMPARISONS = 2**18
GPU_SLICE_COMPARISONS = 2**22  # about a millisecond on an integrated GPU


class Searchable:
    """One photo's descriptors, arranged on demand for the CPU or the GPU.

    The GPU caches the values under `content_id`, so equal ids must mean equal values.
    """

    def __init__(self, descriptors: Descriptors, content_id: str) -> None:
        self.descriptors, self.content_id = descriptors, content_id

    @classmethod
    def blank_like(cls, other: Searchable) -> Self:
        """One all-zero descriptor of the same method, for a warm-up search that compiles code."""
        row = np.zeros((1, other.descriptors.values.shape[1]), np.uint8)
        return cls(Descriptors(row), f"blank {row.size}")

    @functools.cached_property
    def cpu_layout(self) -> Layout:
        from slackwater.vision.matching.cpu import Layout

        return Layout(self.descriptors)

    def gpu_rows(self, block: slice = slice(None)) -> Rows:
        from slackwater.gpu.resident import Rows

        return Rows(f"{self.content_id} {block}", self.descriptors.values[block])


class SearchableCache:
    """The most recently used photos, up to a bound on their number and on their features."""

    def __init__(self) -> None:
        self._photos: dict[str, Searchable] = {}

    def get(self, key: str) -> Searchable | None:
        """The photo under this key, which becomes the most recently used."""
        photo = self._photos.pop(key, None)
        if photo is not None:
            self._photos[key] = photo
        return photo

    def add(self, key: str, photo: Searchable) -> None:
        """Adds a photo under a new key, and drops the least recently used to make room."""
        features = sum(len(one.descriptors) for one in (photo, *self._photos.values()))
        while features > MAX_CACHED_FEATURES or len(self._photos) >= MAX_CACHED_PHOTOS:
            features -= len(self._photos.pop(next(iter(self._photos))).descriptors)
        self._photos[key] = photo


def is_worth_a_gpu(query_count: int, target_count: int) -> bool:
    return query_count * target_count >= MIN_GPU_COMPARISONS


class CpuSearcher:
    """Searches on the calling thread."""

    def search(self, queries: Searchable, targets: Searchable) -> Neighbours:
        from slackwater.vision.matching import cpu

        return cpu.search(queries.cpu_layout, targets.cpu_layout)

    def search_in_slices(self, queries: Searchable, targets: Searchable) -> Sliced[Neighbours]:
        from slackwater.vision.matching import cpu

        return cpu.search_in_slices(queries.cpu_layout, targets.cpu_layout)


class GpuSearcher:
    """Searches on the best GPU. Raises `MachineError` if there is none, or if it fails."""

    def search_all(self, pairs: Iterable[tuple[Searchable, Searchable]]) -> Iterator[Neighbours]:
        """Yields each pair's neighbours in order. It reads ahead, to keep the device busy."""
        for keys in self._device.search((one.gpu_rows(), other.gpu_rows()) for one, other in pairs):
            yield Neighbours.from_keys(*keys)

    def search_in_slices(self, queries: Searchable, targets: Searchable) -> Sliced[Neighbours]:
        from slackwater.gpu.nearest import QUERIES_PER_WORKGROUP

        def search_block(block: slice) -> Neighbours:
            # Unpacking exhausts the iterator, so the GPU is idle while the caller pauses.
            (keys,) = self._device.search([(queries.gpu_rows(block), targets.gpu_rows())])
            return Neighbours.from_keys(*keys)

        shape = len(queries.descriptors), len(targets.descriptors)
        return search_in_blocks(search_block, shape, GPU_SLICE_COMPARISONS, QUERIES_PER_WORKGROUP)

    @functools.cached_property
    def _device(self) -> NearestSearch:
        from slackwater.gpu.adapters import best_adapter
        from slackwater.gpu.nearest import NearestSearch

        return NearestSearch(best_adapter())
