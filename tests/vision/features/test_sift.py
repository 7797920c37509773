import cv2
import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy import ndimage

from slackwater.vision.features import sift_histograms, sift_patches
from slackwater.vision.features.keypoints import Keypoints
from slackwater.vision.features.methods import MAX_SIFT_SQUARED_NORM, MAX_SIFT_VALUE
from slackwater.vision.features.sift import NORM, detect_sift, quantise
from slackwater.vision.features.sift_extrema import find_extrema
from slackwater.vision.features.sift_orientation import dominant_angles
from slackwater.vision.features.sift_pyramid import blur_of, build_pyramid
from tests.vision.images.pictures import noise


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


def texture(seed=0):
    smooth = cv2.GaussianBlur(np.random.default_rng(seed).random((151, 203)), None, 1.5)
    return cv2.normalize(smooth, None, 0, 255, cv2.NORM_MINMAX, cv2.CV_8U)


def at(xy, size, angle):
    xy = np.array(xy, float)
    ones = np.ones(len(xy))
    return Keypoints(xy, size * ones, angle * ones, ones, np.empty((len(xy), 0), np.uint8))


def slope(angle):
    y, x = np.mgrid[-60:60, -60:60]
    return np.rint(128 + 1.4 * (x * np.cos(angle) + y * np.sin(angle))).astype(np.uint8)


def test_each_level_is_the_image_under_its_stated_blur():
    grey = texture()
    for octave in build_pyramid(grey).octaves:
        for index, level in enumerate(octave.levels):
            blur = blur_of(octave.first_level + index)
            expected = ndimage.gaussian_filter(grey.astype(float), blur, mode="mirror")
            assert np.abs(level - expected[:: octave.step, :: octave.step]).max() < 1.5


def test_blobs_are_extrema_among_their_26_neighbours():
    octave = build_pyramid(texture()).octaves[0]
    differences = np.diff(octave.levels, axis=0)
    peaks = (differences == ndimage.maximum_filter(differences, 3)) & (differences > 1)
    peaks |= (differences == ndimage.minimum_filter(differences, 3)) & (differences < -1)
    expected = np.argwhere(peaks[1:-1, 4:-4, 4:-4])[:, ::-1] + [4.5, 4.5, 1]
    found = find_extrema(octave, 1)[:, :3]
    assert 0.8 * len(expected) < len(found) <= len(expected)
    assert np.abs(found[:, None] - expected).max(axis=2).min(axis=1).max() <= 1


def test_a_straight_edge_has_no_features():
    edge = np.where(slope(0.4) > 128, 200, 50).astype(np.uint8)
    assert not len(detect_sift(cv2.GaussianBlur(edge, None, 2), 50, 1, root=True).xy)


@pytest.mark.parametrize("angle", [0.02, 1, np.pi, 4.5, 6.25])
def test_the_angle_points_along_the_gradient(angle):
    (found,) = dominant_angles(build_pyramid(slope(angle)), at([(60, 60)], 6, 0))
    assert found == pytest.approx(angle, abs=0.03)


def test_patches_that_overhang_any_edge_read_only_their_own_level():
    pyramid = build_pyramid(texture())
    corners = [(0.5, 0.5), (202.5, 0.5), (0.5, 150.5), (202.5, 150.5)]
    for octave in pyramid.octaves:
        pyramid.buffer[:] = np.nan
        octave.levels[2] = 7
        keypoints = at(corners, 2 * blur_of(octave.first_level + 2), 0.7)
        ((_, dx, dy),) = sift_patches.gradients(pyramid, keypoints, 12, 1.25)
        assert not np.any([dx, dy])


def test_histograms_agree_with_sharing_by_angle():
    side = sift_histograms.SIDE
    dx, dy = np.random.default_rng(0).normal(size=(2, side**2, 5)).astype(np.float32)
    turns = np.arctan2(dy, dx) / (np.pi / 4) - np.arange(8)[:, None, None]
    shares = np.hypot(dx, dy) * np.maximum(1 - np.abs((turns + 4) % 8 - 4), 0)
    weights = sift_histograms._cell_weights()
    plain = np.einsum("ry,dyxn,cx->nrdc", weights, shares.reshape(8, side, side, 5), weights)
    plain = plain.reshape(5, 128)
    clipped = np.minimum(plain, 0.2 * np.linalg.norm(plain, axis=1, keepdims=True))
    # The two parts of a gradient add up to at most 8% more than its length.
    assert sift_histograms.histograms(dx, dy) == pytest.approx(
        1.05 * clipped, abs=0.06 * clipped.max()
    )


def test_the_size_of_a_block_changes_no_descriptor(monkeypatch):
    usual = detect_sift(texture(), 300, 1, root=True)
    monkeypatch.setattr(sift_patches, "BLOCK", 32)
    assert np.array_equal(detect_sift(texture(), 300, 1, root=True).descriptors, usual.descriptors)
