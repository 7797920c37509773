import cv2
import numpy as np
import pytest

from slackwater.vision.features.extract import extract
from slackwater.vision.features.more_features import add_features
from slackwater.vision.images.masks import MaskedImage

SIZE = 320, 240


def image(pixels, visible=None):
    return MaskedImage(pixels, 1.0, *pixels.shape[::-1], visible)


def texture():
    noise = np.random.default_rng(0).integers(0, 256, (48, 64), np.uint8)
    return cv2.resize(noise, SIZE, interpolation=cv2.INTER_CUBIC)


def both(photo, method="rootsift"):
    first = extract(photo, method, 300)
    return first, add_features(first, 1.0, photo, photo, method)


def true_matches(one, other, other_from_one):
    found = cv2.BFMatcher(crossCheck=True).match(one["descriptors"], other["descriptors"])
    ones, others = np.array([(match.queryIdx, match.trainIdx) for match in found]).T
    errors = one["xy"][ones] * other_from_one - other["xy"][others]
    return np.count_nonzero(np.hypot(*errors.T) < 1)


@pytest.mark.parametrize("method", ["rootsift", "orb"])
def test_the_first_features_keep_their_indices_and_none_is_repeated(method):
    first, more = both(image(texture()), method)
    assert len(more["xy"]) > 3 * len(first["xy"])
    for name, values in first.items():
        assert more[name].dtype == values.dtype
        assert np.array_equal(more[name][: len(values)], values)
    repeats = len(more["xy"]) - len(np.unique(more["descriptors"], axis=0))
    assert repeats < 0.2 * len(first["xy"])


def test_a_view_from_far_aside_matches_only_the_added_features():
    squeezed = cv2.resize(texture(), None, fx=0.4, fy=1, interpolation=cv2.INTER_AREA)
    aside = extract(image(squeezed), "rootsift", 2000)
    plain = true_matches(extract(image(texture()), "rootsift", 8192), aside, [0.4, 1])
    assert true_matches(both(image(texture()))[1], aside, [0.4, 1]) > max(100, 5 * plain)


def test_no_feature_lies_outside_the_photo_or_under_its_mask():
    visible = np.ones(SIZE[::-1], bool)
    visible[:, 100:200] = False
    x, y = both(image(texture(), visible))[1]["xy"].T
    assert ((x > 0) & (x < 100) | (x > 200) & (x < 320)).all() and ((y > 0) & (y < 240)).all()


def test_a_strip_that_vanishes_at_the_coarse_size_keeps_its_first_features():
    first, vanished = extract(image(texture()), "rootsift", 9), image(np.zeros((0, 0), np.uint8))
    assert np.array_equal(add_features(first, 1, vanished, vanished, "rootsift")["xy"], first["xy"])


@pytest.mark.parametrize("shape", [(240, 320), (1, 40)])
def test_a_blank_photo_gets_none(shape):
    assert not len(both(image(np.full(shape, 128, np.uint8)))[1]["xy"])
