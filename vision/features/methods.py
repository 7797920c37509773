"""The feature methods, and the bounds that their descriptors keep. Loads no library."""

from typing import Literal

Method = Literal["orb", "sift", "rootsift"]

ORB_BYTES = 32
SIFT_BYTES = 128

# These bounds let the matchers keep every product and sum in 16 bits.
MAX_SIFT_VALUE = 127
MAX_SIFT_SQUARED_NORM = 2**15 - 1
# The most in one photo, since the indices of features are stored in 16 bits.
MAX_FEATURES = 2**15
