"""The checksum by which the shader proves a search: the host's side of checksum.wgsl.

A device may drop an upload, a dispatch or a copy and report nothing, as Metal does on a reset.
So for each pair the shader adds up, modulo 2**32:

- a term for each row that it read, which shows that it had the right descriptors;
- the number of targets that each thread passed, which shows that all threads ran to their end;
- for each write of a key, the new key's term less the old one's. In any order of execution that
  leaves the last key's term less the first's, which shows that the keys began empty and that the
  host has read what the shader wrote.

An earlier result left in a buffer has the sum of other rows, unless it is the right result.
"""

from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

NO_KEY = np.uint32(0xFFFF_FFFF)

_BASE = 0x0100_0193
_QUERY, _TARGET, _KEY = range(3)


class RowSums(NamedTuple):
    """What a set of rows adds to a checksum, on either side of a pair."""

    as_queries: int
    as_targets: int

    @classmethod
    def of(cls, values: NDArray[np.uint8]) -> Self:
        words = values.view(np.uint32)
        powers = [pow(_BASE, power, 2**32) for power in reversed(range(words.shape[1]))]
        hashes = np.einsum("ij,j->i", words, np.array(powers, np.uint32))
        return cls(_sum_of_terms(_QUERY, hashes), _sum_of_terms(_TARGET, hashes))


def is_proven(output: NDArray[np.uint32], of_input: int) -> bool:
    """`output` is a pair's keys, then their checksum. `of_input` sums its rows and threads."""
    keys, checksum = output[:-1], output[-1]
    of_keys = _sum_of_terms(_KEY, keys) - _sum_of_terms(_KEY, np.full_like(keys, NO_KEY))
    # The checksum starts from NO_KEY, like the rest of its buffer.
    return int(checksum) == (int(NO_KEY) + of_input + of_keys) % 2**32


def _sum_of_terms(part: int, words: NDArray[np.uint32]) -> int:
    """The multipliers are those of Fibonacci hashing and of MurmurHash3's finaliser."""
    mixed = np.arange(part + 1, 4 * len(words) + 1, 4, dtype=np.uint32)
    mixed *= np.uint32(0x9E37_79B1)
    mixed ^= words
    for multiplier in (0x85EB_CA6B, 0xC2B2_AE35):
        mixed *= np.uint32(multiplier)
        mixed ^= mixed >> 16
    return int(mixed.sum(dtype=np.uint32))
