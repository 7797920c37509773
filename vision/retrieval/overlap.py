"""Estimating the overlap of photos, by locality-sensitive hashing (Gionis et al. 1999).

A code is a feature's 256-bit binary descriptor. Each 16 bits of it are its key in one of 16 hash
tables. Only codes that share a key are compared: some hundreds for a pair of photos, instead of a
million. Two close codes are a vote for their photos' pair. No third photo changes a pair's votes.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from slackwater.vision.arrays import Mask
from slackwater.vision.jit.kernels import kernel, subroutine
from slackwater.vision.two_view.pair_thresholds import MAX_SHAKE_PX

MAX_DISTANCE = 36  # differing bits of 256; beyond it, chance matches outnumber true ones
# A camera that hovers or sways moves its features by less than this, about 4% of the image.
MAX_SWAY_PX = 32.0
# A code is still if it has more votes from its own place in the frame than three photos can give.
# So repeating a shot, as in exposure bracketing, makes nothing still.
MIN_STILL_VOTES = 3 * 16 + 1


class PhotoCodes(NamedTuple):
    codes: NDArray[np.uint8]
    """(n, 32)"""
    xy: NDArray[np.float32]
    """(n, 2), in pixels of the image that was searched for features."""


class Votes(NamedTuple):
    all: NDArray[np.int32]
    """The votes for each pair of n photos, (n, n) and symmetric."""
    unmoved: NDArray[np.int32]
    """Those of the votes whose two features are within `MAX_SWAY_PX` of one place in the frame."""
    is_still: list[Mask]
    """For each photo, marks the codes that keep their place in the frame through several photos."""


def count_votes(photos: Sequence[PhotoCodes]) -> Votes:
    """Two close codes vote once for each key that they share, so the closest weigh most."""
    codes, xy = (np.concatenate(arrays) for arrays in zip(*photos, strict=True))
    sizes = [len(one.codes) for one in photos]
    owners = np.repeat(np.arange(len(photos), dtype=np.int32), sizes)
    words = codes.view(np.uint64)
    votes, unmoved = np.zeros((2, len(photos), len(photos)), np.int32)
    still_votes = np.zeros(len(codes), np.int32)
    bucket = np.empty((len(photos), words.shape[1]), np.uint64), np.empty(len(photos), np.intp)
    for column in codes.view("<u2").T:
        keys = column.copy()
        order = np.argsort(keys, kind="stable")
        _add_table(keys, order, words, xy, owners, *bucket, votes, unmoved, still_votes)
    is_still = np.split(still_votes >= MIN_STILL_VOTES, np.cumsum(sizes)[:-1])
    return Votes(votes + votes.T, unmoved + unmoved.T, is_still)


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
    xy: NDArray[np.float32],
    owners: NDArray[np.int32],
    bucket: NDArray[np.uint64],
    bucket_codes: NDArray[np.intp],
    votes: NDArray[np.int32],
    unmoved: NDArray[np.int32],
    still_votes: NDArray[np.int32],
) -> None:
    """Adds one hash table's votes to `still_votes`, and below the diagonal of the two matrices.

    `order` sorts the codes by key, and then by photo. `words` holds each code as four integers, and
    `owners` its photo. `bucket` and `bucket_codes` are scratch space for the codes that have the
    current key, and for their indices.
    """
    key, size = -1, 0
    for code in order:
        if keys[code] != key:
            key, size = keys[code], 0
        elif owners[code] == owners[bucket_codes[size - 1]]:
            # A pattern that repeats within a photo, such as its windows, counts once.
            continue
        a, b, c, d = words[code, 0], words[code, 1], words[code, 2], words[code, 3]
        for at in range(size):
            distance = _popcount(a ^ bucket[at, 0]) + _popcount(b ^ bucket[at, 1])
            distance += _popcount(c ^ bucket[at, 2]) + _popcount(d ^ bucket[at, 3])
            if distance <= np.uint64(MAX_DISTANCE):
                other = bucket_codes[at]
                dx, dy = xy[code, 0] - xy[other, 0], xy[code, 1] - xy[other, 1]
                votes[owners[code], owners[other]] += 1
                if dx * dx + dy * dy < MAX_SWAY_PX**2:
                    unmoved[owners[code], owners[other]] += 1
                if dx * dx + dy * dy < MAX_SHAKE_PX**2:
                    still_votes[code] += 1
                    still_votes[other] += 1
        bucket[size, 0], bucket[size, 1], bucket[size, 2], bucket[size, 3] = a, b, c, d
        bucket_codes[size] = code
        size += 1
