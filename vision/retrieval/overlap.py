"""Estimating the overlap of photos, by locality-sensitive hashing (Gionis et al. 1999).

A code is a feature's 256-bit binary descriptor. Each 16 bits of it are its key in one of 16 hash
tables. Only codes that share a key are compared: some hundreds for a pair of photos, instead of a
million. Two close codes are a vote for their photos' pair. No third photo changes a pair's votes.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from slackwater.vision.jit.kernels import kernel, subroutine

MAX_DISTANCE = 36  # differing bits of 256; beyond it, chance matches outnumber true ones


def count_votes(photos: Sequence[NDArray[np.uint8]]) -> NDArray[np.int32]:
    """The votes for each pair of n photos, (n, n) and symmetric.

    `photos` holds each photo's (count, 32) codes. Two close codes vote once for each key that they
    share, so the closest weigh most.
    """
    codes = np.concatenate(photos)
    owners = np.repeat(np.arange(len(photos), dtype=np.int32), [len(one) for one in photos])
    words = codes.view(np.uint64)
    counts = np.zeros((len(photos), len(photos)), np.int32)
    bucket = np.empty((len(photos), words.shape[1]), np.uint64), np.empty(len(photos), np.int32)
    for column in codes.view("<u2").T:
        keys = column.copy()
        _add_table(keys, np.argsort(keys, kind="stable"), words, owners, *bucket, counts)
    return counts + counts.T


@subroutine
def _popcount(word: np.uint64) -> np.uint64:
    """Counts set bits. LLVM knows this idiom, and emits the processor's own instruction."""
    word -= (word >> np.uint64(1)) & np.uint64(0x5555_5555_5555_5555)
    pairs = np.uint64(0x3333_3333_3333_3333)
    word = (word & pairs) + ((word >> np.uint64(2)) & pairs)
    word = (word + (word >> np.uint64(4))) & np.uint64(0x0F0F_0F0F_0F0F_0F0F)
    return (word * np.uint64(0x0101_0101_0101_0101)) >> np.uint64(56)


@kernel
def _add_table(
    keys: NDArray[np.uint16],
    order: NDArray[np.intp],
    words: NDArray[np.uint64],
    owners: NDArray[np.int32],
    bucket: NDArray[np.uint64],
    bucket_owners: NDArray[np.int32],
    counts: NDArray[np.int32],
) -> None:
    """Adds one hash table's votes to `counts`, below the diagonal.

    `order` sorts the codes by key, and then by photo. `words` holds each code as four integers, and
    `owners` its photo. `bucket` and `bucket_owners` are scratch space for the codes that have the
    current key, and for their photos.
    """
    key, size = -1, 0
    for code in order:
        if keys[code] != key:
            key, size = keys[code], 0
        elif owners[code] == bucket_owners[size - 1]:
            # A pattern that repeats within a photo, such as its windows, counts once.
            continue
        a, b, c, d = words[code, 0], words[code, 1], words[code, 2], words[code, 3]
        for at in range(size):
            distance = _popcount(a ^ bucket[at, 0]) + _popcount(b ^ bucket[at, 1])
            distance += _popcount(c ^ bucket[at, 2]) + _popcount(d ^ bucket[at, 3])
            if distance <= np.uint64(MAX_DISTANCE):
                counts[owners[code], bucket_owners[at]] += 1
        bucket[size, 0], bucket[size, 1], bucket[size, 2], bucket[size, 3] = a, b, c, d
        bucket_owners[size] = owners[code]
        size += 1
