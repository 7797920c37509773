import numpy as np
import pytest

from slackwater.vision.geometry.rotations import rotation_from_vector
from tests.vision.geo.flights import NADIR, lawnmower, wall_grid


@pytest.mark.parametrize(("by_rows", "jitter_deg"), [(True, 0.1), (True, 2), (False, 1)])
def test_a_wall_shot_in_a_grid_stands_upright(by_rows, jitter_deg):
    assert wall_grid(by_rows=by_rows, jitter_deg=jitter_deg).georeferenced().tilt_deg < 2


@pytest.mark.parametrize(
    ("strips", "turns", "jitter_deg"),
    [
        (3, True, 0.5),
        (3, True, 3),
        (3, False, 0.2),
        (1, False, 3),
        (3, False, 3),
        (9, False, 1),
        (30, False, 2),
    ],
)
def test_a_survey_without_gps_lies_flat(strips, turns, jitter_deg):
    poses = lawnmower(strips, 8, turns=turns, jitter_deg=jitter_deg)
    assert poses.georeferenced().tilt_deg < 2


@pytest.mark.parametrize(("strips", "per_strip"), [(3, 6), (6, 4)])
@pytest.mark.parametrize("heading_deg", [0, 90])
def test_a_bowed_survey_whose_heading_only_wanders_lies_flat(strips, per_strip, heading_deg):
    poses = lawnmower(strips, per_strip, turns=False, jitter_deg=0.2)
    east, north, _ = (poses.centres - poses.centres.mean(axis=0)).T
    bow = rotation_from_vector(np.column_stack([north, -east, 0 * east]) / 900)
    headings = np.radians(heading_deg + poses.rng.normal(0, 4, len(east)))
    poses.rotations = rotation_from_vector(np.outer(headings, [0, 0, 1])) @ NADIR @ bow
    assert poses.georeferenced().tilt_deg < 2


def test_gps_or_a_stated_pitch_tells_a_wall_that_a_drone_has_flown_up_and_down():
    poses = wall_grid(by_rows=False, jitter_deg=0.1)
    poses.pitch_deg = 0.0
    assert poses.georeferenced().tilt_deg < 0.5
    assert wall_grid(by_rows=False, jitter_deg=0.1).with_gps(1).georeferenced().tilt_deg < 3


def test_gps_tells_the_ground_under_a_drone_that_shakes_and_never_turns():
    assert lawnmower(3, 6, turns=False, jitter_deg=3).with_gps(2).georeferenced().tilt_deg < 3


def test_a_gimbals_turns_give_the_vertical_over_a_slope():
    poses = lawnmower(3, 6, heights=np.repeat([60.0, 70, 80], 6))
    assert poses.georeferenced().tilt_deg < 0.5
