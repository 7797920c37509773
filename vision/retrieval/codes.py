"""Descriptors as codes of 256 bits, whose Hamming distances follow their own (Charikar 2002).

A photo's codes depend on no other photo, so nothing is trained, and nothing is ever redone.
"""

import functools
import hashlib

import numpy as np
from numpy.typing import NDArray

CODE_BYTES = 32
# Coarse features survive a change of viewpoint best. Finer ones add more chance than evidence.
INDEXED_FEATURES = 1024


def codes_of(descriptors: NDArray[np.uint8]) -> NDArray[np.uint8]:
    """(count, 32), for the first of a photo's descriptors. ORB's are such codes already."""
    descriptors = descriptors[:INDEXED_FEATURES]
    if descriptors.shape[1] == CODE_BYTES:
        return descriptors
    # Every sum is of integers that float32 holds exactly, so its order cannot change a bit.
    mean = descriptors.sum(axis=0, dtype=np.int64) // max(len(descriptors), 1)
    centred = descriptors.astype(np.float32) - mean.astype(np.float32)
    return np.packbits(centred @ _directions(descriptors.shape[1]) > 0, axis=1)


@functools.cache
def _directions(dimensions: int) -> NDArray[np.float32]:
    """(dimensions, 256) random signs. They come from a hash, which no release of NumPy changes."""
    noise = hashlib.shake_128(b"visual index").digest(dimensions * CODE_BYTES)
    bits = np.unpackbits(np.frombuffer(noise, np.uint8)).reshape(dimensions, -1)
    return np.where(bits, np.float32(1), np.float32(-1))
