"""Verifies the checksum of a GPU search: the CPU's side of checksum.wgsl.

A search compares pairs of descriptor sets, the queries and the targets, with one descriptor in each
row. Each result is packed into a key, `distance << 16 | index`, which starts as `NO_KEY`.

A device may silently drop an upload, a dispatch or a copy, as Metal does on a reset. To detect
that, the shader adds up for each pair, modulo 2**32:

- a hash (a term) of each row that it read, which shows that it had the right descriptors;
- the number of targets that each thread visited, which shows that all threads ran to their end;
- for each write of a key, the new key's term minus the old key's. In any order of execution this
  telescopes to the final key's term minus the initial key's, which shows that the keys began
  as `NO_KEY` and that the CPU has read what the shader wrote.

An earlier search's result that is left in a buffer fails the check too, because its checksum covers
other rows.
"""

from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

NO_KEY = np.uint32(0xFFFF_FFFF)

_HASH_BASE = 0x0100_0193  # the base of a row's polynomial hash
_QUERY, _TARGET, _KEY = range(3)  # salts for the three sorts of term, as in checksum.wgsl


class RowChecksums(NamedTuple):
    """What a set of rows adds to a pair's checksum, as its queries or as its targets."""

    as_queries: int
    as_targets: int

    @classmethod
    def of(cls, values: NDArray[np.uint8]) -> Self:
        words = values.view(np.uint32)
        powers = [pow(_HASH_BASE, power, 2**32) for power in reversed(range(words.shape[1]))]
        hashes = np.einsum("ij,j->i", words, np.array(powers, np.uint32))
        return cls(_sum_of_terms(_QUERY, hashes), _sum_of_terms(_TARGET, hashes))


def checksum_matches(output: NDArray[np.uint32], input_checksum: int) -> bool:
    """Verifies one pair's `output`, which is its keys followed by the shader's checksum.

    `input_checksum` is the expected sum of the rows' terms and of the threads' visits to targets.
    """
    keys, checksum = output[:-1], output[-1]
    key_checksum = _sum_of_terms(_KEY, keys) - _sum_of_terms(_KEY, np.full_like(keys, NO_KEY))
    # The checksum starts from NO_KEY, like the rest of its buffer.
    return int(checksum) == (int(NO_KEY) + input_checksum + key_checksum) % 2**32


def _sum_of_terms(salt: int, words: NDArray[np.uint32]) -> int:
    """Sums `term` of checksum.wgsl over the words and their indices.

    The multipliers are those of Fibonacci hashing and of MurmurHash3's finaliser.
    """
    mixed = np.arange(salt + 1, 4 * len(words) + 1, 4, dtype=np.uint32)
    mixed *= np.uint32(0x9E37_79B1)
    mixed ^= words
    for multiplier in (0x85EB_CA6B, 0xC2B2_AE35):
        mixed *= np.uint32(multiplier)
        mixed ^= mixed >> 16
    return int(mixed.sum(dtype=np.uint32))
