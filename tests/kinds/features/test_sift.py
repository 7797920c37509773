import numpy as np
from hypothesis import example, given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from slackwater.kinds.features.results import MAX_SIFT_SQUARED_NORM, MAX_SIFT_VALUE
from slackwater.kinds.features.sift import NORM, detect_sift, quantise
from tests.kinds.photos.pictures import noise


@settings(derandomize=True, deadline=None)
@given(arrays(np.float32, (4, 128), elements=st.integers(0, 255)))
@example(np.tri(129, 128, -1, np.float32))  # equal values all round the same way
def test_any_histogram_is_quantised_within_the_matchers_bounds(histograms):
    for vectors in (histograms, np.sqrt(histograms)):
        quantised = quantise(vectors).astype(int)
        assert quantised.max() <= MAX_SIFT_VALUE
        assert np.square(quantised).sum(axis=1).max() <= MAX_SIFT_SQUARED_NORM


def test_quantising_loses_no_more_than_rounding():
    vectors = np.random.default_rng(0).exponential(20, (2000, 128)).astype(np.float32)
    errors = quantise(vectors) - NORM * vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
    assert np.sqrt(np.square(errors).mean()) < 1.01 * np.sqrt(1 / 12)


def test_rootsift_is_the_root_of_the_normalised_histogram():
    plain, root = (detect_sift(noise()[..., 0], 50, 1, root=root) for root in (False, True))
    shares = plain.descriptors / plain.descriptors.sum(axis=1, keepdims=True)
    assert np.abs(np.square(root.descriptors / NORM) - shares).max() < 0.002
