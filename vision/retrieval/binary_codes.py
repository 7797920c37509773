"""Turning descriptors into 256-bit codes by random projections (Charikar 2002).

Close descriptors get codes with a small Hamming distance. A photo's codes depend on no other photo,
so nothing is trained, and nothing is ever computed again.
"""

import functools
import hashlib

import numpy as np
from numpy.typing import NDArray

CODE_BYTES = 32
# Coarse features survive a change of viewpoint best. Finer ones add more false hits than true.
INDEXED_FEATURES = 1024


def codes_of(descriptors: NDArray[np.uint8]) -> NDArray[np.uint8]:
    """The (count, 32) codes of a photo's first descriptors. ORB descriptors are codes already."""
    descriptors = descriptors[:INDEXED_FEATURES]
    if descriptors.shape[1] == CODE_BYTES:
        return descriptors
    # Every sum is of integers that float32 holds exactly, so its order cannot change a bit.
    mean = descriptors.sum(axis=0, dtype=np.int64) // max(len(descriptors), 1)
    centred = descriptors.astype(np.float32) - mean.astype(np.float32)
    return np.packbits(centred @ _directions(descriptors.shape[1]) > 0, axis=1)


@functools.cache
def _directions(dimensions: int) -> NDArray[np.float32]:
    """Random signs, (dimensions, 256). They come from a hash, which no NumPy release changes."""
    noise = hashlib.shake_128(b"visual index").digest(dimensions * CODE_BYTES)
    bits = np.unpackbits(np.frombuffer(noise, np.uint8)).reshape(dimensions, -1)
    return np.where(bits, np.float32(1), np.float32(-1))
