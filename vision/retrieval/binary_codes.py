"""Turning descriptors into 256-bit codes by random projections (Charikar 2002).

Close descriptors get codes with a small Hamming distance. SIFT descriptors are first centred on
their own photo's mean. So a photo's codes depend on no other photo: no vocabulary is trained, and
adding photos leaves the existing codes valid.
"""

import functools
import hashlib

import numpy as np
from numpy.typing import NDArray

CODE_BYTES = 32
# Only this many of a photo's largest features get codes. Large features survive a change of
# viewpoint best, and smaller ones add more false matches than true ones.
INDEXED_FEATURES = 1024


def codes_of(descriptors: NDArray[np.uint8]) -> NDArray[np.uint8]:
    """The (count, 32) codes of a photo's largest features. ORB descriptors are their own codes.

    `descriptors` must be sorted by decreasing feature size, as `extract` returns them.
    """
    descriptors = descriptors[:INDEXED_FEATURES]
    if descriptors.shape[1] == CODE_BYTES:
        return descriptors
    mean = descriptors.sum(axis=0, dtype=np.int64) // max(len(descriptors), 1)
    centred = descriptors.astype(np.float32) - mean.astype(np.float32)
    # The product sums only integers that float32 holds exactly, so every BLAS gives the same codes.
    return np.packbits(centred @ _directions(descriptors.shape[1]) > 0, axis=1)


@functools.cache
def _directions(dimensions: int) -> NDArray[np.float32]:
    """The directions to project on: (dimensions, 256) random signs.

    They come from a hash, because NumPy's random generators may change between releases.
    """
    noise = hashlib.shake_128(b"visual index").digest(dimensions * CODE_BYTES)
    bits = np.unpackbits(np.frombuffer(noise, np.uint8)).reshape(dimensions, -1)
    return np.where(bits, np.float32(1), np.float32(-1))
