import numpy as np
import pytest

from slackwater.errors import DataError
from slackwater.vision.features.methods import MAX_FEATURES
from slackwater.vision.matching import cpu
from slackwater.vision.matching.descriptors import Descriptors


def sift(*values):
    return np.pad(np.array([values], np.uint8), ((1, 0), (0, 128 - len(values))))


@pytest.mark.parametrize(
    ("values", "complaint"),
    [
        (sift(128), "values reach 128"),
        (sift(127, 127, 22, 5, 1, 1), "squared norms 32769"),
        (sift(*[64] * 16), "squared norms 65536"),
        (np.zeros((3, 128), np.float32), "float32"),
        (np.zeros((3, 64), np.uint8), r"\(3, 64\)"),
        (np.zeros(32, np.uint8), r"\(32,\)"),
        (np.zeros((MAX_FEATURES + 1, 32), np.uint8), "keep at most"),
    ],
)
def test_descriptors_that_cannot_be_matched_exactly_are_refused_by_name(values, complaint):
    with pytest.raises(DataError, match=f"^left.jpg: .*{complaint}"):
        Descriptors(values, "left.jpg")


def test_descriptors_on_the_bounds_are_accepted():
    assert Descriptors(sift(127, 127, 22, 5)).squared_norms.tolist() == [0, 32767]


def test_orb_is_not_matched_with_sift():
    orb = Descriptors(np.zeros((2, 32), np.uint8))
    with pytest.raises(DataError, match="ORB cannot be matched with SIFT"):
        cpu.search(cpu.Layout(orb), cpu.Layout(Descriptors(sift(1))))
