import numpy as np
import pytest

from slackwater.actors.terms.payload import checksum, payload_size

MIB = 2**20


@pytest.mark.parametrize("dtype", [object, [("image", object)]])
def test_an_array_of_objects_counts_with_what_it_points_to(dtype):
    image, array = np.zeros(MIB, np.uint8), np.empty(1, dtype)
    array[0] = image if dtype is object else (image,)
    assert MIB <= payload_size(array) < MIB + 2000
    before = checksum(array)
    image[7] = 1
    assert checksum(array) != before
