"""Exact nearest neighbours on the CPU: choosing an instruction set, and arranging data for it.

Queries are one photo's descriptors, and targets the other's. A tile is a group of queries, one in
each vector lane. A step is the part of a descriptor that one instruction compares. A slice is about
a millisecond of work, after which the caller may pause.
"""

import functools
from collections.abc import Collection
from typing import Any, NamedTuple

import numpy as np
from numba.core.registry import cpu_target
from numpy.typing import NDArray

from slackwater.vision.features.methods import MAX_FEATURES
from slackwater.vision.matching.cpu_kernel import sweep_kernel, tile_lanes
from slackwater.vision.matching.descriptors import Descriptors
from slackwater.vision.matching.neighbours import INDEX_BITS, NO_DISTANCE, NO_NEIGHBOUR, Neighbours
from slackwater.vision.matching.slices import (
    ROWS_PER_SLICE,
    Sliced,
    blocks,
    finish,
    search_in_blocks,
)

# The pairs of descriptors compared in one slice, per byte of a register: wider registers compare
# more in the same time. With AVX2, a slice of SIFT is 2**22 multiply-add instructions.
SLICE_COMPARISONS = 2**15
_DISTANCE_MASK = np.uint32(NO_DISTANCE << INDEX_BITS)  # for `distance << INDEX_BITS | query`

Arranged = tuple[NDArray[Any], NDArray[np.uint16]]
"""Descriptors as the kernel reads them, and their squared norms."""


class InstructionSet(NamedTuple):
    """An instruction set for which the kernel can be generated. All give the same results."""

    name: str
    register_bytes: int
    x86_features: tuple[str, ...] = ()
    """The required features, by LLVM's names. The last implies the others. Empty if portable."""


AVX512 = InstructionSet("AVX-512", 64, ("avx", "avx2", "avx512f", "avx512bw"))
AVX2 = InstructionSet("AVX2", 32, ("avx", "avx2"))
PORTABLE = InstructionSet("portable", 16)


def instructions_for(features: Collection[str]) -> list[InstructionSet]:
    """The instruction sets of a CPU with these LLVM features, such as `+avx2`, fastest first."""
    usable = []
    for candidate in AVX512, AVX2:
        is_enabled = f"+{candidate.x86_features[-1]}" in features
        is_disabled = any(f"-{feature}" in features for feature in candidate.x86_features)
        if is_enabled and not is_disabled:
            usable.append(candidate)
    return [*usable, PORTABLE]


@functools.cache
def usable_instructions() -> list[InstructionSet]:
    """The instruction sets that numba compiles for, given NUMBA_CPU_NAME or NUMBA_CPU_FEATURES."""
    _triple, _name, features = cpu_target.target_context.codegen().magic_tuple()
    return instructions_for(features.split(","))


class Layout:
    """Descriptors arranged for the kernel. Each arrangement is made on first use, and kept."""

    def __init__(
        self, descriptors: Descriptors, instructions: InstructionSet | None = None
    ) -> None:
        self.descriptors = descriptors
        self.instructions = instructions or usable_instructions()[0]
        self.lanes = tile_lanes(self.instructions.register_bytes, hamming=descriptors.hamming)
        self._queries: Arranged | None = None
        self._targets: Arranged | None = None

    def as_queries(self) -> Sliced[Arranged]:
        """The descriptors as (tiles, steps, lanes), and their squared norms as (tiles, lanes)."""
        if self._queries is None:
            count, lanes, example = len(self.descriptors), self.lanes, self._steps(slice(0))
            # Spare lanes repeat the last query. Ties go to the lowest index, so they never win.
            rows = np.minimum(np.arange(count + -count % lanes), count - 1).reshape(-1, lanes)
            tiles = np.empty((len(rows), example.shape[1], lanes), example.dtype)
            for block in blocks(len(rows), ROWS_PER_SLICE // lanes):
                tiles[block] = self._steps(rows[block]).transpose(0, 2, 1)
                yield
            self._queries = tiles, self.descriptors.squared_norms[rows]
        return self._queries

    def as_targets(self) -> Sliced[Arranged]:
        """The descriptors as (count, steps), and their squared norms."""
        if self._targets is None:
            steps = self.descriptors.values
            if self.instructions.x86_features:
                # For ORB, a nibble becomes the offset of its look-up table. For SIFT, two bytes are
                # repeated to fill 32 bits: x86 can broadcast 32 bits as part of a load, but not 16.
                factor = np.uint8(16) if self.descriptors.hamming else np.uint32(0x10001)
                steps = np.empty((len(steps), self._steps(slice(0)).shape[1]), factor.dtype)
                for block in blocks(len(steps)):
                    np.multiply(self._steps(block), factor, out=steps[block])
                    yield
            self._targets = steps, self.descriptors.squared_norms
        return self._targets

    def _steps(self, rows: slice | NDArray[np.intp]) -> NDArray[Any]:
        """The rows divided into steps: bytes, or on x86 nibbles of ORB or byte pairs of SIFT."""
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
    """Like `search`, but yields after each slice."""
    return _search(queries, targets, SLICE_COMPARISONS * queries.instructions.register_bytes)


def _search(queries: Layout, targets: Layout, comparisons: int) -> Sliced[Neighbours]:
    assert queries.instructions == targets.instructions, "the kernel would read out of bounds"
    queries.descriptors.require_same_method(targets.descriptors)
    tiles, tile_norms = yield from queries.as_queries()
    rows, norms = yield from targets.as_targets()
    _, steps, lanes = tiles.shape
    _, register_bytes, x86_features = queries.instructions
    sweep = sweep_kernel(register_bytes, bool(x86_features), queries.descriptors.hamming, steps)

    # `backward` holds each target's nearest query, and `forward` each query's nearest targets.
    backward = np.full(len(rows), NO_NEIGHBOUR, np.uint32)

    def search_block(block: slice) -> Neighbours:
        tile_range = slice(block.start // lanes, -(-block.stop // lanes))
        forward = np.empty((tile_range.stop - tile_range.start, 3, lanes), np.uint16)
        # Keep each target's best distance from earlier blocks, but not its query's index. That
        # bound spares the kernel most of its updates. If no query of this block beats the bound,
        # the merge sees a tie and keeps the earlier query.
        np.bitwise_and(backward, _DISTANCE_MASK, out=backward)
        sweep(tiles[tile_range], tile_norms[tile_range], rows, norms, forward, backward)
        fields = forward.transpose(1, 0, 2).reshape(3, -1)[:, : block.stop - block.start]
        return Neighbours(fields[0], fields[1], fields[2], backward)

    shape = len(queries.descriptors), len(rows)
    return (yield from search_in_blocks(search_block, shape, comparisons, lanes))
