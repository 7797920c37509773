"""Matches that determine no geometry give a verdict, and never an error."""

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from slackwater.vision.mapping.initial_cameras import initial_cameras
from slackwater.vision.mapping.inputs import PhotoMetadata
from slackwater.vision.mapping.options import IntrinsicsPriorOptions
from slackwater.vision.two_view.degenerate import matrix_or_none
from slackwater.vision.two_view.pair_thresholds import PairThresholds
from slackwater.vision.two_view.photo_pair import PhotoPair
from slackwater.vision.two_view.relative_pose import RelativePoseOptions, estimate_relative_poses
from slackwater.vision.two_view.verified_matches import PhotoKeypoints, verify_matches


@st.composite
def degenerate_matches(draw):
    """(n, 2, 2) positions that repeat, lie on a line or a spot, or mostly do not move."""
    rng = np.random.default_rng(draw(st.integers(0, 999)))
    count = draw(st.sampled_from([1, 4, 5, 8, 20, 100]))
    extents = draw(st.sampled_from([(0, 0), (600, 0), (600, 1e-3), (600, 400)]))
    xy = np.repeat(rng.random((count, 1, 2)) * extents, 2, axis=1)
    moved = rng.random(count) < draw(st.sampled_from([0, 0.1, 0.4, 1]))
    xy[moved, 1] += draw(st.sampled_from([(30, 5), rng.normal(0, 40, (moved.sum(), 2))]))
    return xy[rng.integers(0, draw(st.sampled_from([min(3, count), count])), count)]


@settings(max_examples=150, derandomize=True, deadline=None)
@given(degenerate_matches(), st.booleans())
def test_any_relative_pose_is_finite(xy, is_planar):
    cameras = initial_cameras(
        [PhotoMetadata(width=600, height=400, focal_px=700)] * 2, IntrinsicsPriorOptions()
    )
    pair = PhotoPair(0, 1, len(xy), is_planar, xy, np.eye(3))
    for pose in estimate_relative_poses(pair, cameras, RelativePoseOptions()):
        assert np.isfinite([*pose.rotation, pose.centre]).all()


@settings(max_examples=150, derandomize=True, deadline=None)
@given(degenerate_matches())
def test_any_verified_matrix_is_finite(xy):
    ones = np.ones(len(xy), np.float32)
    photos = [PhotoKeypoints(side, ones, ones, 1.0, (600, 400)) for side in xy.swapaxes(0, 1)]
    matches = np.arange(len(xy), dtype=np.uint16)[:, None].repeat(2, axis=1)
    verified = verify_matches(photos, matches, PairThresholds(1.5, 8, 0), seed=0)
    assert verified is None or np.isfinite(verified.matrix).all()


@pytest.mark.parametrize("estimator", [cv2.findHomography, cv2.findFundamentalMat])
def test_too_few_points_give_no_matrix(estimator):
    assert matrix_or_none(estimator, np.eye(2), np.eye(2)) is None
