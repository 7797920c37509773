from dataclasses import replace

import numpy as np
import pytest

from slackwater.sim.scene.camera import looking_at
from slackwater.vision.geo.geodesy import enu_from_geodetic
from slackwater.vision.geo.gps_fix import GpsFix
from slackwater.vision.geometry.rotations import rotation_from_vector
from slackwater.vision.geometry.similarity import Similarity
from slackwater.vision.mapping.georeference import georeference
from tests.vision.mapping import synthetic
from tests.vision.mapping.synthetic import View, arc, centres, cloud, tilt_deg, with_gps


def placed(views, points, edit=lambda photos: photos):
    """Transforms the true model arbitrarily, and returns it georeferenced, with its origin."""
    model = synthetic.true_model(views, points)
    model.transform(
        Similarity(0.37, rotation_from_vector(np.array([1.0, -2, 0.5])), np.array([5.0, 6, 7]))
    )
    photos = edit([view.metadata() for view in views])
    return model, georeference(model, photos, synthetic.OPTIONS).origin


def walk(count=12):
    spots = np.outer(np.arange(count), [0, 8.0, 0])
    views = [View(looking_at(spot, spot + np.eye(3)[0], 0), exif_focal=800) for spot in spots]
    return views, cloud(300, (5, 4 * count, 4), (30, 4 * count, 5))


def orbit():
    return arc(12, 30, 40, exif_focal=800), cloud(100)


def survey():
    return synthetic.nadir_survey(3, 4, 30, exif_focal=800)


def errors_m(model, views):
    """Returns each camera's distance from its true position, up to a common offset."""
    offsets = model.centres - centres(views)
    return np.linalg.norm(offsets - offsets.mean(axis=0), axis=1)


@pytest.mark.parametrize("scene", [orbit, survey, walk])
def test_a_model_without_gps_stands_upright(scene):
    views, points = scene()
    model, origin = placed(views, points)
    assert origin is None and tilt_deg(model, views) < 2


@pytest.mark.parametrize(("orientation", "turns"), [(6, 1), (3, 2), (8, 3)])
def test_exif_orientation_tells_which_way_is_down(orientation, turns):
    views, points = orbit()
    anticlockwise = np.linalg.matrix_power([[0, 1, 0], [-1, 0, 0], [0, 0, 1]], turns)
    for view in views:
        view.pose, view.orientation = anticlockwise @ view.pose, orientation
    assert tilt_deg(placed(views, points)[0], views) < 2


@pytest.mark.parametrize("scene", [orbit, survey])
def test_gps_gives_metres_east_north_and_up_from_the_origin(scene):
    views, points = scene()
    model, origin = placed(with_gps(views, 0.3), points)
    fixes = [view.metadata().gps for view in views]
    places = np.array([(f.latitude_deg, f.longitude_deg, f.altitude_m) for f in fixes])
    zero = np.array([origin.latitude_deg, origin.longitude_deg, origin.altitude_m])
    assert np.abs(model.centres - enu_from_geodetic(places, zero)).max() < 1.2
    assert errors_m(model, views).max() < 0.6


def test_zero_and_outlying_fixes_are_dropped():
    views, points = orbit()
    with_gps(views, 0.3)[1].fix += (90, 40, 0)
    views[2].fix += (0, 0, 500)

    def edit(photos):
        return [replace(photos[0], gps=GpsFix(0, 0, 0)), *photos[1:]]

    model, _ = placed(views, points, edit)
    assert errors_m(model, views).max() < 0.6
    assert np.isinf(model.gps_deviations[:, 0]).tolist() == [True] * 2 + [False] * 10
    assert np.isinf(model.gps_deviations[2, 2])


def test_poor_fixes_give_weaker_priors():
    held = [placed(with_gps(orbit()[0], m), orbit()[1])[0].gps_deviations.mean() for m in (0.3, 8)]
    assert held[0] < 1 and 4 < held[1] < 16


def test_a_straight_track_does_not_set_the_roll():
    views, points = walk()
    for view, across in zip(with_gps(views, 0.1), np.tile([2, -2], 6), strict=True):
        view.fix += (across, 0, across)
    model, origin = placed(views, points)
    assert origin and tilt_deg(model, views) < 3


def test_fixes_without_altitude_still_give_metres():
    views, points = orbit()
    for view in with_gps(views, 0.3):
        view.fix[2] = np.nan
    model, origin = placed(views, points)
    assert origin.altitude_m is None and errors_m(model, views).max() < 1.5


@pytest.mark.parametrize("deviation_m", [0, 5])
def test_fixes_that_do_not_follow_the_camera_place_nothing(deviation_m):
    views, points = orbit()
    for view, fix in zip(
        views, np.random.default_rng(0).normal(0, deviation_m, (12, 3)), strict=True
    ):
        view.fix = fix
    model, origin = placed(views, points)
    assert origin is None and np.isinf(model.gps_deviations).all()
