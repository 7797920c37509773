import numpy as np
import pytest

from slackwater.sim.scene.camera import looking_at
from slackwater.sim.scene.survey import bow
from slackwater.vision.cameras.intrinsics import Intrinsics
from slackwater.vision.cameras.projection import CX, K1
from slackwater.vision.mapping.sparse_model import REMOVED_PHOTO
from tests.vision.mapping import synthetic
from tests.vision.mapping.synthetic import View, arc, cloud, map_whole_scene, models


def focals(model):
    return model.cameras.focal_of(np.flatnonzero(model.registered))


def camera_count(model):
    return len(np.unique(model.cameras.parameters, axis=0))


def projection_names(cameras):
    return {cameras.projections[index].name for index in cameras.projection_index}


def street(count, **lens):
    rng = np.random.default_rng(0)
    centres = np.outer(np.arange(count), [0, 1.5, 0]) + rng.normal(0, 0.05, (count, 3))
    aims = rng.normal((0, 10, 0), 0.3, (count, 3))
    views = [View(looking_at(c, c + aim, 0), **lens) for c, aim in zip(centres, aims, strict=True)]
    walls = [cloud(400, (1, count + 5, 2), (x, count + 7, 1), seed=x + 4) for x in (-4, 4)]
    return views, np.vstack(walls)


@pytest.mark.parametrize("focal", [400, 800, 2400])
def test_the_focal_length_comes_from_the_photos(focal):
    model = map_whole_scene(arc(6, distance=focal / 80, wobble=0.4, focal=focal), cloud())
    assert focals(model) == pytest.approx(focal, rel=0.02)
    assert camera_count(model) == 1


@pytest.mark.parametrize("stated", [300, 560, 1300, 2500])
def test_a_wrong_focal_length_in_exif_is_overruled(stated):
    model = map_whole_scene(arc(6, camera="a", exif_focal=stated), cloud(), max_error_deg=0.6)
    assert focals(model) == pytest.approx(800, rel=0.03)


@pytest.mark.parametrize("k1", [-0.2, 0.1])
def test_distortion_is_found(k1):
    cameras = map_whole_scene(arc(7, k1=k1), cloud(extent=(5, 5, 3))).cameras
    assert cameras.parameters[0, K1] == pytest.approx(k1, abs=0.015)
    assert projection_names(cameras) == {"perspective"}


@pytest.mark.parametrize("exif", [True, False])
def test_photos_of_one_size_get_a_camera_for_each_zoom(exif):
    views = arc(8)
    for view in views[1::2]:
        view.focal = 1150
    for view in views if exif else ():
        view.camera, view.exif_focal = str(view.focal), view.focal
    model = map_whole_scene(views, cloud())
    assert focals(model) == pytest.approx([view.focal for view in views], rel=0.02)
    assert camera_count(model) == (2 if exif else 8)


def test_each_photo_may_have_its_own_zoom():
    views = arc(8)
    for view, focal in zip(views, [600, 1400, 800, 1000, 700, 1700, 900, 1200], strict=True):
        view.focal = focal
    model = map_whole_scene(views, cloud(), max_error_deg=0.5)
    assert focals(model) == pytest.approx([view.focal for view in views], rel=0.04)


def test_cropped_photos_get_principal_points_of_their_own():
    views = arc(8, distance=8, focal=600)
    for index, view in enumerate(views):
        view.camera = str(index)
    views[2].principal_point, views[5].principal_point = (90, -40), (-70, 0)
    cameras = map_whole_scene(views, cloud(700, (5, 5, 3)), max_error_deg=0.5).cameras
    expected = np.array([view.principal_point for view in views])
    assert cameras.parameters[:, CX:K1] == pytest.approx(expected, abs=10)


def test_one_zoomed_photo_joins_the_others():
    views = arc(12)
    views[5].focal = 1500
    assert focals(map_whole_scene(views, cloud())) == pytest.approx(
        [v.focal for v in views], rel=0.03
    )


@pytest.mark.parametrize("given", [None, "RADIAL_FISHEYE", "SIMPLE_RADIAL_FISHEYE:330,384,288,.02"])
def test_a_fisheye_is_recognised_or_given(given):
    views = arc(8, distance=4, wobble=0.3, focal=330, k1=0.02, fisheye=True)
    model = map_whole_scene(views, cloud(700, (7, 7, 4)), given and Intrinsics.parse(given))
    assert projection_names(model.cameras) == {"fisheye"}
    assert focals(model) == pytest.approx(330, rel=0.01)


def test_given_intrinsics_are_not_refined():
    model = map_whole_scene(arc(4), cloud(), Intrinsics("SIMPLE_PINHOLE", (802, 385, 288)))
    assert model.cameras.parameters.tolist() == [[802, 802, 1, 0, 0, 0, 0, 0]] * 4


@pytest.mark.parametrize("exif_focal", [800, None])
def test_a_flat_scene_is_mapped(exif_focal):
    views = arc(6, step_deg=12, exif_focal=exif_focal)
    map_whole_scene(views, cloud(extent=(4, 4, 0)), max_error_deg=0.6)


def test_two_photos_are_enough():
    map_whole_scene(arc(2, step_deg=15, exif_focal=800), cloud(), max_error_deg=0.5)


def test_two_photos_that_hide_their_focal_length_give_no_model():
    assert models(arc(2, step_deg=15, wobble=0, focal=1500), cloud(extent=(2, 2, 2))) == []


def test_a_turntable_is_mapped():
    map_whole_scene(arc(10, step_deg=20, wobble=0, focal=1200), cloud(300, (2, 2, 2)))


def test_forward_motion_is_mapped():
    map_whole_scene(*street(12, exif_focal=800), max_error_deg=0.5)


@pytest.mark.parametrize("photos", [6, 10])
def test_small_steps_ahead_are_not_taken_for_a_plane_seen_from_the_side(photos):
    views, walls = street(38, exif_focal=800)
    map_whole_scene(views[:photos], walls, max_error_deg=0.5)


@pytest.mark.parametrize("exif_focal", [800, None])
def test_a_panorama_gives_no_model(exif_focal):
    spot = np.array([0, -10.0, 3])
    views = [
        View(looking_at(spot, np.array([x, 0, 0]), 0), exif_focal=exif_focal) for x in range(5)
    ]
    assert models(views, cloud(extent=(6, 3, 2))) == []


def two_scenes():
    views = arc(3, exif_focal=800) + arc(5, middle=(0, 0, 300), exif_focal=800)
    return views, np.vstack([cloud(), cloud(middle=(0, 0, 300))])


def test_photos_that_do_not_overlap_give_no_model():
    views, points = two_scenes()
    assert models(views[2:4], points) == []


def test_unconnected_scenes_give_a_model_each():
    views, points = two_scenes()
    found = models(views, points)
    assert [np.flatnonzero(each.registered).tolist() for each in found] == [
        [3, 4, 5, 6, 7],
        [0, 1, 2],
    ]
    assert all(np.median(synthetic.errors_deg(each, views)) < 0.5 for each in found)


def test_a_repeated_facade_does_not_fold_the_model():
    """The two ends of a long wall have one patch alike, so their photos match falsely."""
    rng = np.random.default_rng(0)
    spots = rng.normal([(1.5 * n, -10, 1) for n in range(14)], 0.3)
    views = [View(looking_at(c, rng.normal((c[0], 0, 1), 0.5), 0), exif_focal=800) for c in spots]
    patch = cloud(60, (1, 0.5, 1))
    points = np.vstack(
        [patch, np.add(patch, (19.5, 0, 0)), cloud(1200, (15, 1.5, 4), (10, 0, 1), seed=1)]
    )
    tracks, pairs = synthetic.observe(views, points)
    track = np.repeat(np.arange(len(tracks.starts) - 1), np.diff(tracks.starts))
    track[(track >= 60) & (track < 120)] -= 60
    tracks = synthetic.make_tracks(track, tracks.photo_index, tracks.xy - synthetic.SIZE / 2)
    sample = np.stack([views[0].project(patch)[0], views[-1].project(points[60:120])[0]], axis=1)
    pairs.append(synthetic.make_pair(0, 13, 60, True, sample, np.eye(3)))
    (model,) = synthetic.map_observed(views, tracks, pairs)
    assert model.registered.all() and synthetic.errors_deg(model, views).max() < 2


def test_gps_keeps_flat_ground_flat_under_a_distorting_lens():
    views, ground = synthetic.nadir_survey(5, 7, k1=-0.1, exif_focal=800)
    free = models(views, ground)[0]
    held = map_whole_scene(synthetic.with_gps(views, 0.05), ground)
    assert bow(held.points[held.track_length > 0]) < bow(free.points[free.track_length > 0]) / 3


@pytest.mark.parametrize("lens", [{"k1": -0.2, "k2": 0.15}, {"k1": -0.15, "k2": 0.15, "k3": -0.1}])
def test_a_wide_survey_keeps_the_exif_focal_length_that_it_hardly_constrains(lens):
    views, ground = synthetic.nadir_survey(10, 14, exif_focal=800, **lens)
    model = map_whole_scene(synthetic.with_gps(views, 1), ground)
    assert model.cameras.focal_of(0) == pytest.approx(800, rel=0.01)
    assert bow(model.points[model.track_length > 0]) < 0.002


def test_a_false_match_along_its_epipolar_line_leaves_no_stray_point():
    views, ground = synthetic.nadir_survey(2, 4, exif_focal=800)
    stray = [10, 0, -400]
    tracks, pairs = synthetic.observe(views, np.vstack([ground, stray]))
    track = np.repeat(np.arange(len(tracks.starts) - 1), np.diff(tracks.starts))
    kept = (track < track.max()) | np.isin(tracks.photo_index, [0, 4])
    xy = tracks.xy[kept] - synthetic.SIZE / 2
    tracks = synthetic.make_tracks(track[kept], tracks.photo_index[kept], xy)
    (model,) = synthetic.map_observed(synthetic.with_gps(views, 0.1), tracks, pairs)
    assert np.ptp(model.points[model.track_length > 0, 2]) < 5


@pytest.mark.parametrize("lost", [0, 3, 5])
def test_a_photo_with_verified_pairs_but_no_tracks_is_left_out(lost):
    views = arc(6, exif_focal=800)
    tracks, pairs = synthetic.observe(views, cloud())
    track = np.repeat(np.arange(len(tracks.starts) - 1), np.diff(tracks.starts))
    kept = tracks.photo_index != lost
    xy = tracks.xy[kept] - synthetic.SIZE / 2
    tracks = synthetic.make_tracks(track[kept], tracks.photo_index[kept], xy)
    (model,) = synthetic.map_observed(views, tracks, pairs)
    assert np.flatnonzero(~model.registered).tolist() == [lost]


def test_a_stored_model_whose_remaining_photos_do_not_overlap_is_mapped_afresh():
    views, ground = synthetic.nadir_survey(2, 10, exif_focal=800)
    tracks, pairs = synthetic.observe(views, ground)
    (stored,) = synthetic.pipeline(views, tracks, pairs).run()
    stored.photos[~np.isin(stored.photos, [0, 9])] = REMOVED_PHOTO
    (model,) = synthetic.pipeline(views, tracks, pairs, previous_models=[stored]).run()
    assert len(model.photos) == 20


@pytest.mark.parametrize(("strips", "per_strip"), [(3, 6), (1, 40)])
def test_a_plane_or_a_line_without_gps_gives_a_model_that_is_called_uncertain(strips, per_strip):
    views, ground = synthetic.nadir_survey(strips, per_strip, 400, exif_focal=800)
    ((model, _, uncertainty_deg),) = synthetic.pipeline(
        views, *synthetic.observe(views, ground)
    ).reconstructions()
    assert model.registered.all() and uncertainty_deg > 0.3


@pytest.mark.parametrize("lens", [{"k1": -0.12, "k2": 0.06}, {"tangential": (0.002, -0.001)}])
def test_a_long_corridor_with_gps_does_not_curl(lens):
    views, ground = synthetic.nadir_survey(2, 30, exif_focal=800, **lens)
    model = map_whole_scene(synthetic.with_gps(views, 1), ground)
    assert np.ptp(model.centres[:, 2]) < 4


def test_a_turntables_whole_circle_is_mapped_and_called_uncertain():
    views = arc(12, step_deg=30, wobble=0, focal=1200)
    pipeline = synthetic.pipeline(views, *synthetic.observe(views, cloud(300, (2, 2, 2))))
    ((model, _, uncertainty_deg),) = pipeline.reconstructions()
    assert model.registered.all() and uncertainty_deg > 0.4
