import msgspec
import numpy as np
import pytest

from slackwater.sim.scene.camera import looking_at
from slackwater.vision.geo.fix import GpsFix
from slackwater.vision.geo.geodesy import east_north_up
from slackwater.vision.geo.georeference import place
from slackwater.vision.geometry.rotations import rotation_of
from slackwater.vision.geometry.similarity import Similarity
from tests.vision.mapping import synthetic
from tests.vision.mapping.synthetic import View, arc, centres, cloud, tilt_deg, with_gps


def placed(views, points, edit=lambda photos: photos):
    """The true model, tumbled and then placed; and its origin."""
    bundle = synthetic.true_model(views, points)
    bundle.move(Similarity(0.37, rotation_of(np.array([1.0, -2, 0.5])), np.array([5.0, 6, 7])))
    return bundle, place(bundle, edit([view.photo(n) for n, view in enumerate(views)]))


def walk(count=12):
    spots = np.outer(np.arange(count), [0, 8.0, 0])
    views = [View(looking_at(spot, spot + np.eye(3)[0], 0), exif_focal=800) for spot in spots]
    return views, cloud(300, (5, 4 * count, 4), (30, 4 * count, 5))


def orbit():
    return arc(12, 30, 40, exif_focal=800), cloud(100)


def survey():
    return synthetic.nadir_survey(3, 4, 30, exif_focal=800)


def misses_m(bundle, views):
    """Whatever the origin."""
    offsets = bundle.centres - centres(views)
    return np.linalg.norm(offsets - offsets.mean(axis=0), axis=1)


@pytest.mark.parametrize("scene", [orbit, survey, walk])
def test_a_model_without_gps_stands_upright(scene):
    views, points = scene()
    bundle, origin = placed(views, points)
    assert origin is None and tilt_deg(bundle, views) < 2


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
    bundle, origin = placed(with_gps(views, 0.3), points)
    fixes = [view.photo(0).gps for view in views]
    places = np.array([(f.latitude_deg, f.longitude_deg, f.altitude_m) for f in fixes])
    zero = np.array([origin.latitude_deg, origin.longitude_deg, origin.altitude_m])
    assert np.abs(bundle.centres - east_north_up(places, zero)).max() < 1.2
    assert misses_m(bundle, views).max() < 0.6


def test_zero_and_wild_fixes_are_dropped():
    views, points = orbit()
    with_gps(views, 0.3)[1].fix += (90, 40, 0)
    views[2].fix += (0, 0, 500)

    def edit(photos):
        return [msgspec.structs.replace(photos[0], gps=GpsFix(0, 0, 0)), *photos[1:]]

    bundle, _ = placed(views, points, edit)
    assert misses_m(bundle, views).max() < 0.6
    assert np.isinf(bundle.fix_deviations[:, 0]).tolist() == [True] * 2 + [False] * 10
    assert np.isinf(bundle.fix_deviations[2, 2])


def test_poor_fixes_hold_the_model_less():
    held = [placed(with_gps(orbit()[0], m), orbit()[1])[0].fix_deviations.mean() for m in (0.3, 8)]
    assert held[0] < 1 and 4 < held[1] < 16


def test_a_straight_track_does_not_set_the_roll():
    views, points = walk()
    for view, across in zip(with_gps(views, 0.1), np.tile([2, -2], 6), strict=True):
        view.fix += (across, 0, across)
    bundle, origin = placed(views, points)
    assert origin and tilt_deg(bundle, views) < 3


def test_fixes_without_altitude_still_give_metres():
    views, points = orbit()
    for view in with_gps(views, 0.3):
        view.fix[2] = np.nan
    bundle, origin = placed(views, points)
    assert origin.altitude_m is None and misses_m(bundle, views).max() < 1.5


@pytest.mark.parametrize("deviation_m", [0, 5])
def test_fixes_that_do_not_follow_the_camera_place_nothing(deviation_m):
    views, points = orbit()
    for view, fix in zip(
        views, np.random.default_rng(0).normal(0, deviation_m, (12, 3)), strict=True
    ):
        view.fix = fix
    bundle, origin = placed(views, points)
    assert origin is None and np.isinf(bundle.fix_deviations).all()


def test_metres_agree_with_the_length_of_a_degree_also_across_the_date_line():
    metres = east_north_up(np.array([[45.001, -179.9995, 10]]), np.array([45, 179.9995, 0]))
    assert metres[0] == pytest.approx([78.846, 111.132, 10], abs=0.01)
