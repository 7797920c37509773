import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from slackwater.vision.two_view.coherence import CoherenceOptions, coherent
from slackwater.vision.two_view.ransac import MAX_ITERATIONS, usac_settings
from slackwater.vision.two_view.verification import (
    VerificationOptions,
    epipolar_errors,
    evenly_spaced,
    verify,
)

SIZE = np.array([768, 576])
FOCAL = 800
seeds = st.integers(0, 2**31 - 1)


def matches(seed, *, true=200, false=0, relief=1.5, step=1.0, noise=0.3):
    """The true matches come first. The second camera steps aside, and turns back."""
    rng = np.random.default_rng(seed)
    first = rng.random((true, 2)) * SIZE
    depths = 6 + relief * rng.uniform(-1, 1, (true, 1))
    points = depths * np.column_stack([(first - SIZE / 2) / FOCAL, np.ones(true)])
    seen = (points - [step, 0, 0]) @ cv2.Rodrigues(np.array([0.02, 0.15, 0.0]))[0].T
    second = FOCAL * seen[:, :2] / seen[:, 2:] + SIZE / 2
    xy = np.stack([first, second], axis=1) + rng.normal(0, noise, (true, 2, 2))
    size_angle = rng.uniform(2, 20, (true + false, 2)) * np.exp(7j * rng.random((true + false, 2)))
    size_angle[:true, 1] = size_angle[:true, 0]
    return np.concatenate([xy, rng.random((false, 2, 2)) * SIZE]).astype(np.float32), size_angle


def verified(xy, size_angle, *, pixel_sizes=(1.0, 1.0), min_inliers=15, seed=0):
    options = VerificationOptions(max_error=1.5, min_inliers=min_inliers)
    return verify(xy, size_angle, np.array(pixel_sizes), options, seed)


def assert_keeps_the_true(geometry, true=200):
    assert np.count_nonzero(geometry.inliers < true) >= 0.95 * true
    assert np.count_nonzero(geometry.inliers >= true) <= 0.06 * true


@settings(max_examples=20)
@given(seeds, st.integers(0, 400))
def test_a_deep_scene_keeps_its_true_matches_among_twice_as_many_false(seed, false):
    geometry = verified(*matches(seed, false=false), seed=seed)
    assert not geometry.flat
    assert_keeps_the_true(geometry)


@pytest.mark.parametrize("scene", [{"relief": 0}, {"step": 0}], ids=["plane", "turn"])
@settings(max_examples=20)
@given(seeds)
def test_a_plane_or_a_turn_is_flat_and_gets_a_homography(scene, seed):
    xy, size_angle = matches(seed, false=100, **scene)
    geometry = verified(xy, size_angle, seed=seed)
    assert geometry.flat
    assert_keeps_the_true(geometry)
    moved = cv2.perspectiveTransform(xy[None, :200, 0], geometry.matrix)[0]
    assert np.median(np.hypot(*(moved - xy[:200, 1]).T)) < 1


def test_a_photo_and_its_copy_are_flat():
    xy, size_angle = matches(0)
    geometry = verified(xy[:, [0, 0]], size_angle)
    assert geometry.flat
    assert len(geometry.inliers) == 200


@settings(max_examples=30)
@given(seeds, st.integers(15, 1000))
def test_false_matches_miss_the_default_minimum_without_any_ransac(seed, count):
    with pytest.MonkeyPatch.context() as patch:
        patch.delattr(cv2, "findFundamentalMat")
        xy, size_angle = matches(seed, true=0, false=count)
        assert verified(xy, size_angle, min_inliers=max(15, count // 4)) is None


def test_too_few_inliers_are_rejected():
    xy, size_angle = matches(0, false=100)
    assert verified(xy, size_angle, min_inliers=180) is not None
    assert verified(xy, size_angle, min_inliers=220) is None


def test_one_spot_matched_at_many_angles_counts_once():
    xy, size_angle = matches(0, true=2000)
    nearby = np.argsort(np.hypot(*(xy[:, 0] - SIZE / 2).T))[:9]
    spots = np.repeat([*nearby, xy[:, 0, 0].argmin()], 4)
    assert verified(xy[spots], size_angle[spots]) is None


@pytest.mark.parametrize("relief", [0, 1.5])
def test_errors_are_in_each_photos_own_pixel_size(relief):
    xy, size_angle = matches(0, false=100, relief=relief)
    sizes = np.array([4, 16], np.float32)
    small = verified(xy, size_angle)
    large = verified(xy * sizes[:, None], size_angle * sizes, pixel_sizes=sizes)
    assert np.array_equal(small.inliers, large.inliers)
    first, second = xy[:200, 0] * 4, xy[:200, 1] * 16
    if large.flat:
        errors = np.hypot(*(cv2.perspectiveTransform(first[None], large.matrix)[0] - second).T)
    else:
        errors = epipolar_errors(large.matrix, first, second)
    assert np.median(errors) < 16


def test_a_seed_fixes_the_result_whatever_ran_before():
    xy, size_angle = matches(0, false=200, noise=0.7)
    once = verified(xy, size_angle, seed=5)
    verified(*matches(1), seed=6)
    assert verified(xy, size_angle, seed=5).matrix.tobytes() == once.matrix.tobytes()


@settings(max_examples=60)
@given(seeds, st.integers(15, 80), st.sampled_from([0, 1]), st.sampled_from([0, 1e-3, 1]))
def test_matches_on_one_line_or_spot_raise_nothing_and_fix_no_epipole(seed, count, wide, tall):
    xy, size_angle = matches(seed, true=count)
    geometry = verified(xy[:, [0, 0]] * [wide, tall] + [[0, 0], [30, 5]], size_angle, seed=seed)
    assert geometry is None or (geometry.flat and np.isfinite(geometry.matrix).all())


def test_coherence_follows_a_turned_and_zoomed_photo():
    xy, size_angle = matches(0, false=50)
    xy[:, 1] = 3 * xy[:, 1, ::-1] * [-1, 1]
    size_angle[:, 1] *= 3j
    marked = coherent(xy, size_angle, CoherenceOptions())
    assert marked[:200].all()
    assert marked[200:].sum() <= 5


def test_epipolar_errors_are_opencvs_sampson_distances():
    rng = np.random.default_rng(0)
    fundamental, (first, second) = rng.normal(size=(3, 3)), rng.normal(size=(2, 5, 2))
    expected = [
        cv2.sampsonDistance(np.append(one, 1), np.append(other, 1), fundamental)
        for one, other in zip(first, second, strict=True)
    ]
    assert epipolar_errors(fundamental, first, second) ** 2 == pytest.approx(expected)


def test_the_least_share_of_inliers_bounds_the_search():
    def iterations(share):
        return usac_settings(max_error=1, min_share=share, sample_size=4, seed=0).maxIterations

    assert iterations(1) <= iterations(0.85) < iterations(0.5) < iterations(0.1) == MAX_ITERATIONS


@given(st.integers(1, 5000), st.integers(1, 300))
def test_even_indices_are_distinct_and_within_both_bounds(count, limit):
    indices = evenly_spaced(count, limit)
    assert len(set(indices)) == len(indices) == min(count, limit)
    assert 0 <= indices.min() <= indices.max() < count
