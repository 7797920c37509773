from dataclasses import replace

import cv2
import numpy as np
import pycolmap
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from slackwater.vision.cameras.camera import Camera
from slackwater.vision.cameras.undistortion import clamped_rays, remap_tables, undistorted_camera
from slackwater.vision.images.resampling import Resampler
from slackwater.vision.mapping.undistorted_model import undistort_model
from tests.api.photos.models import loaded, random_arrays
from tests.vision.images.pictures import blobs

BARREL = Camera("RADIAL", 640, 480, (600, 331, 228, -0.2, 0.03))
PINCUSHION = Camera("RADIAL", 480, 640, (700, 236, 330, 0.15, 0))
FISHEYE = Camera("RADIAL_FISHEYE", 640, 480, (280, 325, 236, -0.03, 0.004))


def colmap(camera):
    return pycolmap.Camera(
        model=camera.model, width=camera.width, height=camera.height, params=camera.parameters
    )


@pytest.mark.parametrize("turns", range(4))
@pytest.mark.parametrize("camera", [BARREL, PINCUSHION, FISHEYE])
def test_a_spot_lands_where_colmap_says_that_its_ray_does(camera, turns):
    half, spots = blobs(camera.width // 2, camera.height // 2, sigma=1.5, spacing=40)
    pinhole = undistorted_camera(camera, turns, 500)
    image = cv2.remap(half, *remap_tables(camera, 2, turns, pinhole), cv2.INTER_CUBIC)

    x, y = colmap(camera).cam_from_img(2 * spots).T
    for _ in range(turns):
        x, y = y, -x
    expected = colmap(pinhole).img_from_cam(np.column_stack([x, y, np.ones_like(x)]))
    central = expected[(np.hypot(x, y) < 0.45) & (abs(expected - 250) < 100).all(axis=1)]
    assert len(central) >= 2
    for spot in central:
        left, top = spot.astype(int) - 12
        moments = cv2.moments(image[top : top + 25, left : left + 25])
        found = np.array([moments["m10"], moments["m01"]]) / moments["m00"] + (left, top) + 0.5
        assert found == pytest.approx(spot, abs=0.08)


@pytest.mark.parametrize("suffix", [".jpg", ".png"])
@pytest.mark.parametrize("max_side", [9999, 700, 500, 300, 150])
def test_an_original_is_resampled_in_place_at_any_size(suffix, max_side):
    camera = Camera("RADIAL", 851, 637, (800, 430, 311, -0.1, 0))
    grey, spots = blobs(camera.width, camera.height, sigma=7, spacing=130)
    pinhole = undistorted_camera(camera, 1, max_side)
    image, tinted = (
        Resampler().resample_original(
            "", cv2.imencode(suffix, pixels)[1].tobytes(), camera, 1, pinhole
        )
        for pixels in (grey, np.full((*grey.shape, 3), (20, 90, 200), np.uint8))
    )
    assert image.shape[:2] == (pinhole.height, pinhole.width)
    assert tinted[0, 0, :3].tolist() == pytest.approx((20, 90, 200), abs=2)

    x, y = colmap(camera).cam_from_img(spots).T
    expected = colmap(pinhole).img_from_cam(np.column_stack([y, -x, np.ones_like(x)]))
    brightness = cv2.cvtColor(image, cv2.COLOR_BGR2GRAY)
    reach = round(40 * pinhole.parameters[0] / 800)
    central = expected[np.hypot(x, y) < 0.3]
    assert len(central) >= 4
    for spot in central:
        left, top = spot.astype(int) - reach
        moments = cv2.moments(brightness[top : top + 2 * reach, left : left + 2 * reach])
        found = np.array([moments["m10"], moments["m01"]]) / moments["m00"] + (left, top) + 0.5
        assert found == pytest.approx(spot, abs=0.08)


@settings(max_examples=60)
@given(
    model=st.sampled_from(["RADIAL", "RADIAL_FISHEYE"]),
    focal=st.floats(50, 600),
    centre=st.tuples(st.floats(90, 110), st.floats(65, 85)),
    distortion=st.tuples(st.floats(-0.6, 0.3), st.floats(-0.2, 0.2)),
    turns=st.integers(0, 3),
    max_side=st.integers(16, 300),
)
def test_every_pixel_of_a_pinhole_was_seen_once(model, focal, centre, distortion, turns, max_side):
    camera = Camera(model, 200, 150, (focal, *centre, *distortion))
    pinhole = undistorted_camera(camera, turns, max_side)
    x, y = remap_tables(camera, 1, turns, pinhole)
    assert min(x.min(), y.min()) >= -0.5 and x.max() <= 199.5 and y.max() <= 149.5
    assert max(pinhole.width, pinhole.height) <= min(max_side, 200)
    corner = clamped_rays(camera, np.array([[x[0, 0], y[0, 0]]]) + 0.5)
    reach = np.hypot(pinhole.width - 1, pinhole.height - 1) / 2 / pinhole.parameters[0]
    assert np.linalg.norm(corner) == pytest.approx(reach, rel=0.01)


def test_a_perfect_camera_loses_no_pixel():
    camera = Camera("RADIAL", 640, 480, (700, 320, 240, 0, 0))
    assert undistorted_camera(camera, 1, 9999) == Camera("PINHOLE", 480, 640, (700, 700, 240, 320))


def test_observations_keep_their_error_and_those_outside_the_pinhole_are_dropped():
    model = loaded(random_arrays(points=200))
    model = replace(model, xy=np.where(model.point_index[:, None] == 7, -50, model.xy))
    undistorted = undistort_model(model, [0, 1, 2, 3], 9999)
    assert 150 < len(undistorted.points) < 200 and not (undistorted.points == model.points[7]).any()
    assert undistorted.error_px.mean() == pytest.approx(model.error_px.mean(), rel=0.05)
    assert undistorted.by_point()[0].min() >= 2
