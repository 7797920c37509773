import numpy as np
import pytest
from msgspec.structs import replace

from slackwater.sim.scene.survey import GPS_DEVIATIONS_M
from slackwater.vision.geometry.rotations import rotation_from_vector
from tests.vision.geo.flights import lawnmower, upwards


def prior_errors_m(model):
    return (model.gps_positions - model.centres)[:, 2]


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    ("strips", "offsets"),
    [(3, [0, 30]), (3, [0, -100]), (3, [0, 30, 10]), (16, [0, 3]), (16, [0, 20, 0, 20, 5, -9])],
)
def test_flights_are_told_apart_by_the_steps_in_their_altitudes(strips, offsets, seed):
    poses = lawnmower(strips, 6, seed=seed)
    errors = upwards(np.repeat(offsets, 6 * strips // len(offsets)))
    model = poses.with_gps(GPS_DEVIATIONS_M, errors).georeferenced()
    assert model.tilt_deg < 0.5 and prior_errors_m(model).std() < 1.9
    assert model.altitudes == pytest.approx(poses.centres[:, 2], abs=2)  # by the first flight's


def test_a_new_session_reveals_a_step_that_the_noise_would_hide():
    poses = lawnmower(4, 6)
    poses.sessions[12:] = 1
    plain = poses.with_gps(GPS_DEVIATIONS_M, upwards(2 * poses.sessions)).georeferenced()
    first, second = prior_errors_m(plain).reshape(2, -1).mean(axis=1)
    assert abs(second - first) < 0.7


def test_a_flight_that_flew_higher_stays_higher():
    poses = lawnmower(4, 6, heights=np.repeat([60.0, 90], 12)).with_gps(GPS_DEVIATIONS_M)
    model = poses.georeferenced()
    assert model.tilt_deg < 0.5 and model.altitudes == pytest.approx(poses.centres[:, 2], abs=1.5)


def test_a_bowed_model_does_not_make_steady_altitudes_look_noisy():
    poses = lawnmower(3, 6).with_gps((1, 1, 0.1))
    radius2 = np.square(poses.centres - poses.centres.mean(axis=0)).sum(axis=1)
    model = poses.georeferenced(model_errors_m=upwards(-2 * radius2 / radius2.max()))
    assert model.gps_deviations[:, 2].max() < 0.3 < prior_errors_m(model).std()
    assert model.centres.std(axis=0)[:2] == pytest.approx(poses.centres.std(axis=0)[:2], rel=0.02)


def test_a_drifting_altitude_neither_tilts_nor_bends_the_model():
    poses = lawnmower(8, 9, jitter_deg=3).with_gps(3, upwards(np.linspace(0, 100, 72)))
    model = poses.georeferenced()
    assert model.tilt_deg < 2 and model.gps_deviations[:, 2].min() > 30


def test_a_drones_barometer_replaces_its_noisy_altitudes():
    poses = lawnmower(3, 6)
    model = poses.with_gps((1, 1, 5), relative_altitude_m=poses.centres[:, 2]).georeferenced()
    assert model.gps_deviations[:, 2].max() < 0.2
    assert model.altitudes == pytest.approx(poses.centres[:, 2], abs=4)


def test_rtk_fixes_weigh_by_their_accuracy_and_set_the_datum():
    poses, has_rtk = lawnmower(4, 6), np.arange(24) >= 8
    stated = np.where(has_rtk, 0.04, 4.0)
    poses.with_gps(
        stated[:, None] / 2, upwards(25 * ~has_rtk), accuracy_m=stated, vertical_accuracy_m=stated
    )
    model = poses.georeferenced()
    assert model.gps_deviations[has_rtk].max() < 0.1 and model.gps_deviations[~has_rtk].min() > 1
    assert model.altitudes == pytest.approx(poses.centres[:, 2], abs=0.1)


def test_void_fixes_are_kept_only_where_they_agree():
    poses = lawnmower(4, 6).with_gps(0.5, is_void=[False] * 6 + [True] * 18)
    poses.fixes[12:] = [replace(poses.fixes[0], is_void=True)] * 12  # the receiver's last memory
    is_used = np.isfinite(poses.georeferenced().gps_deviations[:, 0])
    assert is_used.tolist() == [True] * 12 + [False] * 12


@pytest.mark.parametrize("accuracy_m", [1e-9, 1e9])
def test_an_absurd_stated_accuracy_does_no_harm(accuracy_m):
    poses = lawnmower(3, 6).with_gps(1, accuracy_m=[accuracy_m] + [None] * 17)
    assert poses.georeferenced().altitudes == pytest.approx(poses.centres[:, 2], abs=1.5)


def test_fixes_that_are_all_void_place_a_model_that_they_fit():
    poses = lawnmower(3, 6).with_gps(1, is_void=[True] * 18)
    assert poses.georeferenced().altitudes == pytest.approx(poses.centres[:, 2], abs=1.5)


def test_good_fixes_overrule_poses_that_mislead():
    poses = lawnmower(4, 6, turns=False, jitter_deg=2)
    poses.rotations = rotation_from_vector(np.array([0, np.pi / 2, 0])) @ poses.rotations
    assert poses.with_gps(0.5).georeferenced().tilt_deg < 2


@pytest.mark.parametrize(
    ("edit", "cause"),
    [
        (lambda fixes: [None] * 18, None),
        (lambda fixes: fixes[:2] + [None] * 16, "only 2 of the model's photos"),
        (lambda fixes: fixes[:1] * 18, "one and the same position"),
        (lambda fixes: [fixes[7 * n % 18] for n in range(18)], "off by about"),
    ],
)
def test_unused_gps_has_its_cause(edit, cause):
    poses = lawnmower(3, 6).with_gps(1)
    poses.fixes = edit(poses.fixes)
    origin, why = poses.georeferenced().placement
    assert origin is None and (why is None if cause is None else cause in why)
