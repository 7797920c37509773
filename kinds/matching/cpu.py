"""Exact nearest neighbours on the processor: choosing instructions and laying out their data."""

import functools
from collections.abc import Collection
from typing import Any, NamedTuple

import numpy as np
from numba.core.registry import cpu_target
from numpy.typing import NDArray

from slackwater.kinds.matching.descriptors import Descriptors
from slackwater.kinds.matching.neighbours import NO_KEY, Neighbours
from slackwater.kinds.matching.sweep import sweep_kernel, tile_lanes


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

    @functools.cached_property
    def as_queries(self) -> tuple[NDArray[Any], NDArray[np.uint16]]:
        """(tiles, steps, lanes), and the squared norms as (tiles, lanes)."""
        count = len(self.descriptors)
        lanes = tile_lanes(self.instructions.register_bytes, hamming=self.descriptors.hamming)
        # Spare lanes repeat the last query, to which they lose every tie.
        rows = np.minimum(np.arange(count + -count % lanes), count - 1).reshape(-1, lanes)
        tiles = self._steps().take(rows, axis=0).transpose(0, 2, 1)
        return tiles.copy(), self.descriptors.squared_norms[rows]

    @functools.cached_property
    def as_targets(self) -> tuple[NDArray[Any], NDArray[np.uint16]]:
        """(count, steps), and the squared norms."""
        steps = self._steps()
        if self.instructions.x86_features:
            # A nibble becomes the start of its table. Two bytes are repeated, because a load
            # can broadcast 32 bits by itself, and not 16.
            steps = steps * (np.uint8(16) if self.descriptors.hamming else np.uint32(0x10001))
        return steps, self.descriptors.squared_norms

    def _steps(self) -> NDArray[Any]:
        """What one lane takes at a time: a byte, or on x86 a nibble of ORB or two bytes of SIFT."""
        values = self.descriptors.values
        if not self.instructions.x86_features:
            return values
        if self.descriptors.hamming:
            return np.hstack((values & 15, values >> 4))
        return values.view(np.uint16)


def search(queries: Layout, targets: Layout) -> Neighbours:
    """Compares every query with every target, on this thread and without the GIL."""
    assert queries.instructions == targets.instructions, "the kernel checks no bounds"
    queries.descriptors.require_same_method(targets.descriptors)
    count, target_count = len(queries.descriptors), len(targets.descriptors)
    backward = np.full(target_count, NO_KEY, np.uint32)
    if not (count and target_count):
        nothing = np.full(count, NO_KEY, np.uint32)
        return Neighbours.from_keys(nothing, nothing, backward)
    tiles, tile_norms = queries.as_queries
    tile_count, steps, lanes = tiles.shape
    _, register_bytes, x86_features = queries.instructions
    sweep = sweep_kernel(register_bytes, bool(x86_features), queries.descriptors.hamming, steps)
    forward = np.empty((tile_count, 3, lanes), np.uint16)
    sweep(tiles, tile_norms, *targets.as_targets, forward, backward)
    nearest, distance, runner_up = forward.transpose(1, 0, 2).reshape(3, -1)[:, :count]
    return Neighbours(nearest, distance, runner_up, backward)
