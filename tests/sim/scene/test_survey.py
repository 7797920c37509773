import cv2
import numpy as np
import pytest
from PIL import Image

from slackwater.sim.scene import survey
from slackwater.sim.scene.camera import SceneCamera, centre_of
from slackwater.vision.images import exif


def test_tangential_distortion_is_opencvs_and_can_be_undone():
    lens = survey.DECENTRED_LENS
    rays = np.random.default_rng(0).uniform(-0.6, 0.6, (50, 2))
    matrix = np.array([[lens.focal_px, 0, 240], [0, lens.focal_px, 180], [0, 0, 1]])
    points, coefficients = np.insert(rays, 2, 1, axis=1), (lens.k1, lens.k2, lens.p1, lens.p2)
    expected = cv2.projectPoints(points, np.zeros(3), np.zeros(3), matrix, coefficients)[0][:, 0]
    assert lens.pixels(rays) == pytest.approx(expected)
    assert lens.rays(expected) == pytest.approx(rays, abs=1e-9)


def test_a_flight_has_its_own_height_altitude_offset_and_times(tmp_path):
    flights = [survey.Flight(), survey.Flight(height_m=80, altitude_offset_m=30, start_s=600)]
    truth = survey.render_survey(tmp_path, count=4, lens=SceneCamera(48, 36, 40), flights=flights)
    heights = [centre_of(pose)[2] for pose in truth.camera_from_world.values()]
    tags = []
    for name in truth.camera_from_world:
        with Image.open(tmp_path / name) as image:
            tags.append(exif.read_tags(image))
    stated = [exif.gps(each).altitude_m - survey.ALTITUDE_M for each in tags]
    assert heights == pytest.approx([60, 60, 80, 80], abs=2)
    assert stated == pytest.approx([60, 60, 110, 110], abs=5)
    start = survey.FIRST_TAKE_OFF.timestamp() + 600
    assert [exif.captured_at_s(each) for each in tags] == [None, None, start, start + 3]


def test_tilt_and_flying_height_are_measured_from_the_grounds_plane():
    ground = np.random.default_rng(0).uniform(-50, 50, (100, 3)) * [1, 1, 0]
    rotation = cv2.Rodrigues(np.radians([3.0, 4, 0]))[0]
    points, centres = ground @ rotation.T + 7, (ground[:5] + np.array([0, 0, 60])) @ rotation.T + 7
    assert survey.tilt_deg(points) == pytest.approx(5)
    assert survey.flying_height(centres, points) == pytest.approx(60)
