"""Exact nearest neighbours on the processor: choosing instructions and laying out their data."""

import functools
from collections.abc import Collection
from typing import Any, NamedTuple

import numpy as np
from numba.core.registry import cpu_target
from numpy.typing import NDArray

from slackwater.kinds.builtin.features.results import MAX_FEATURES
from slackwater.kinds.contract import Pause
from slackwater.vision.matching.descriptors import Descriptors
from slackwater.vision.matching.neighbours import INDEX_BITS, NO_DISTANCE, NO_KEY, Neighbours
from slackwater.vision.matching.slices import (
    ROWS_PER_SLICE,
    Sliced,
    blocks,
    finish,
    search_in_blocks,
)
from slackwater.vision.matching.sweep import sweep_kernel, tile_lanes

# For each byte of a register. With AVX2, a slice of SIFT is then 2**22 multiply-adds.
SLICE_COMPARISONS = 2**15
_DISTANCE_OF_KEY = np.uint32(NO_DISTANCE << INDEX_BITS)

Arranged = tuple[NDArray[Any], NDArray[np.uint16]]


class Instructions(NamedTuple):
    """One way to search. They all give the same integers."""

    name: str
    register_bytes: int
    x86_features: tuple[str, ...] = ()
    """LLVM's names. The last implies the others. Without any, the code runs anywhere."""


AVX512 = Instructions("AVX-512", 64, ("avx", "avx2", "avx512f", "avx512bw"))
AVX2 = Instructions("AVX2", 32, ("avx", "avx2"))
PORTABLE = Instructions("portable", 16)


def instructions_for(features: Collection[str]) -> list[Instructions]:
    """What a target with LLVM features such as `+avx2` and `-avx512f` can run, fastest first."""
    return [
        *(
            one
            for one in (AVX512, AVX2)
            if f"+{one.x86_features[-1]}" in features
            and not any(f"-{feature}" in features for feature in one.x86_features)
        ),
        PORTABLE,
    ]


@functools.cache
def usable_instructions() -> list[Instructions]:
    """Asks numba and not the host, so NUMBA_CPU_NAME and NUMBA_CPU_FEATURES are obeyed."""
    _triple, _name, features = cpu_target.target_context.codegen().magic_tuple()
    return instructions_for(features.split(","))


class Layout:
    """Descriptors arranged for the kernel. Keep it to search them again at no cost."""

    def __init__(self, descriptors: Descriptors, instructions: Instructions | None = None) -> None:
        self.descriptors = descriptors
        self.instructions = instructions or usable_instructions()[0]
        self.lanes = tile_lanes(self.instructions.register_bytes, hamming=descriptors.hamming)
        self._queries: Arranged | None = None
        self._targets: Arranged | None = None

    def as_queries(self) -> Sliced[Arranged]:
        """(tiles, steps, lanes), and the squared norms as (tiles, lanes)."""
        if self._queries is None:
            count, lanes, example = len(self.descriptors), self.lanes, self._steps(slice(0))
            # Spare lanes repeat the last query, to which they lose every tie.
            rows = np.minimum(np.arange(count + -count % lanes), count - 1).reshape(-1, lanes)
            tiles = np.empty((len(rows), example.shape[1], lanes), example.dtype)
            for block in blocks(len(rows), ROWS_PER_SLICE // lanes):
                tiles[block] = self._steps(rows[block]).transpose(0, 2, 1)
                yield Pause
            self._queries = tiles, self.descriptors.squared_norms[rows]
        return self._queries

    def as_targets(self) -> Sliced[Arranged]:
        """(count, steps), and the squared norms."""
        if self._targets is None:
            steps = self.descriptors.values
            if self.instructions.x86_features:
                # A nibble becomes the start of its table. Two bytes are repeated, because a load
                # can broadcast 32 bits by itself, and not 16.
                factor = np.uint8(16) if self.descriptors.hamming else np.uint32(0x10001)
                steps = np.empty((len(steps), self._steps(slice(0)).shape[1]), factor.dtype)
                for block in blocks(len(steps)):
                    np.multiply(self._steps(block), factor, out=steps[block])
                    yield Pause
            self._targets = steps, self.descriptors.squared_norms
        return self._targets

    def _steps(self, rows: slice | NDArray[np.intp]) -> NDArray[Any]:
        """What one lane takes at a time: a byte, or on x86 a nibble of ORB or two bytes of SIFT."""
        values = self.descriptors.values[rows]
        if not self.instructions.x86_features:
            return values
        if self.descriptors.hamming:
            return np.concatenate((values & 15, values >> 4), axis=-1)
        return values.view(np.uint16)


def search(queries: Layout, targets: Layout) -> Neighbours:
    """Compares every query with every target, on this thread and without the GIL."""
    return finish(_search(queries, targets, comparisons=MAX_FEATURES**2))


def search_in_slices(queries: Layout, targets: Layout) -> Sliced[Neighbours]:
    return _search(queries, targets, SLICE_COMPARISONS * queries.instructions.register_bytes)


def _search(queries: Layout, targets: Layout, comparisons: int) -> Sliced[Neighbours]:
    assert queries.instructions == targets.instructions, "the kernel checks no bounds"
    queries.descriptors.require_same_method(targets.descriptors)
    tiles, tile_norms = yield from queries.as_queries()
    rows, norms = yield from targets.as_targets()
    _, steps, lanes = tiles.shape
    _, register_bytes, x86_features = queries.instructions
    sweep = sweep_kernel(register_bytes, bool(x86_features), queries.descriptors.hamming, steps)

    backward = np.full(len(rows), NO_KEY, np.uint32)

    def search_block(block: slice) -> Neighbours:
        some = slice(block.start // lanes, -(-block.stop // lanes))
        forward = np.empty((some.stop - some.start, 3, lanes), np.uint16)
        # Earlier blocks' distances stay as bounds, which spares the kernel most of its updates.
        # Where one is not beaten, it ties with its own query in the merge, and loses.
        np.bitwise_and(backward, _DISTANCE_OF_KEY, out=backward)
        sweep(tiles[some], tile_norms[some], rows, norms, forward, backward)
        fields = forward.transpose(1, 0, 2).reshape(3, -1)[:, : block.stop - block.start]
        return Neighbours(fields[0], fields[1], fields[2], backward)

    shape = len(queries.descriptors), len(rows)
    return (yield from search_in_blocks(search_block, shape, comparisons, lanes))
