"""How alike photos look as a whole, from the signs of their VLAD vectors (Jégou et al. 2010).

The vocabulary is drawn from the photos themselves, so nothing is trained or downloaded. Every sum
is of integers that its type holds exactly, so no library's order of summing can change a result.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from slackwater.kinds.matching.cpu import Layout, search
from slackwater.kinds.matching.descriptors import Descriptors

WORDS = 64  # several of a photo's coarse features fall to each


def similarities(photos: Sequence[Layout]) -> NDArray[np.int32]:
    """(n, n): the signs in which two photos agree, less those in which they differ."""
    words = Layout(_vocabulary([photo.descriptors for photo in photos]))
    counts, sums = zip(*(_sums_by_word(photo, words) for photo in photos), strict=True)
    all_counts, all_sums = sum(counts), sum(one.astype(np.int64) for one in sums)
    signs = np.empty((len(photos), sums[0].size), np.float32)
    for row, own_counts, own_sums in zip(signs, counts, sums, strict=True):
        # The photo's mean of each word against the mean over all photos, without dividing.
        row[:] = np.sign(own_sums * all_counts - all_sums * own_counts).ravel()
    return (signs @ signs.T).astype(np.int32)


def _vocabulary(photos: Sequence[Descriptors]) -> Descriptors:
    """Descriptors spread evenly over the photos, and over the ranks within them."""
    words = []
    for word in range(WORDS):
        photo = photos[word * len(photos) // WORDS]
        words.append(photo.values[word * len(photo) // WORDS])
    return Descriptors(np.array(words))


def _sums_by_word(photo: Layout, words: Layout) -> tuple[NDArray[np.int64], NDArray[np.int32]]:
    """The count (WORDS, 1) and the sum (WORDS, dimensions) of the descriptors nearest each word."""
    values = photo.descriptors.values
    vectors = np.unpackbits(values, axis=1) if photo.descriptors.hamming else values
    members = search(photo, words).nearest == np.arange(WORDS)[:, None]
    sums = members.astype(np.float32) @ vectors.astype(np.float32)
    return members.sum(axis=1, keepdims=True, dtype=np.int64), sums.astype(np.int32)
