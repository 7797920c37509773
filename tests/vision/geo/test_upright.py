import numpy as np
import pytest

from tests.vision.geo.flights import lawnmower, wall_grid


@pytest.mark.parametrize(("by_rows", "jitter_deg"), [(True, 0.1), (True, 2), (False, 1)])
def test_a_wall_shot_in_a_grid_stands_upright(by_rows, jitter_deg):
    assert wall_grid(by_rows=by_rows, jitter_deg=jitter_deg).georeferenced().tilt_deg < 2


@pytest.mark.parametrize(
    ("strips", "turns", "jitter_deg"),
    [(3, True, 0.5), (3, True, 3), (3, False, 0.2), (1, False, 3)],
)
def test_a_survey_without_gps_lies_flat(strips, turns, jitter_deg):
    poses = lawnmower(strips, 8, turns=turns, jitter_deg=jitter_deg)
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
