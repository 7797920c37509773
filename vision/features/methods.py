"""The feature methods, and the limits on their descriptors.

This module imports neither NumPy nor OpenCV, so that defining a job does not load them.
"""

from typing import Literal

Method = Literal["orb", "sift", "rootsift"]

ORB_BYTES = 32
SIFT_BYTES = 128

# These bounds on a SIFT descriptor let the matchers keep every product and sum in 16 bits.
MAX_SIFT_VALUE = 127
MAX_SIFT_SQUARED_NORM = 2**15 - 1
# The most features in one photo, since the indices of features are stored in 16 bits.
MAX_FEATURES = 2**15
