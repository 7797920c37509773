from dataclasses import replace

import numpy as np
import pytest

from slackwater.vision.cameras.camera_arrays import CAMERA, FOLDER, PHOTO, ZOOM
from slackwater.vision.cameras.intrinsics import Intrinsics
from slackwater.vision.cameras.projection import CX, CY, K1, K2
from tests.vision.mapping import synthetic
from tests.vision.mapping.synthetic import arc, cloud, map_whole_scene


def focals(model):
    return model.cameras.focal_of(np.flatnonzero(model.registered))


def camera_count(model):
    return len(np.unique(model.cameras.parameters, axis=0))


def varying(model):
    """Returns the levels and entries that have been set free, beyond a camera's usual ones."""
    free = {(level, entry) for level, entry in np.argwhere(model.cameras.widths > 0).tolist()}
    return free - {(CAMERA, entry) for entry in (ZOOM, CX, CY, K1, K2)}


def wide_arc(**lens):
    return arc(10, step_deg=12, wobble=1.2, distance=8, **lens)


WIDE_CLOUD = cloud(900, (5, 5, 3))


def test_an_ordinary_lens_gets_no_further_freedom():
    model = map_whole_scene(wide_arc(k1=-0.1), WIDE_CLOUD)
    assert varying(model) == set() and camera_count(model) == 1


def test_a_creeping_zoom_frees_only_each_photos_focal_length():
    views = wide_arc()
    for view, focal in zip(views, np.linspace(800, 880, 10), strict=True):
        view.focal = focal
    model = map_whole_scene(views, WIDE_CLOUD, max_error_deg=0.15)
    assert varying(model) == {(PHOTO, ZOOM)}
    assert focals(model) == pytest.approx([view.focal for view in views], rel=0.005)


def test_stabilisation_frees_only_each_photos_principal_point():
    views, shifts = wide_arc(), np.random.default_rng(0).uniform(-30, 30, (10, 2))
    for view, shift in zip(views, shifts, strict=True):
        view.principal_point = shift
    model = map_whole_scene(views, WIDE_CLOUD)
    assert varying(model) == {(PHOTO, CX), (PHOTO, CY)}
    assert model.cameras.parameters[:, CX:K1] == pytest.approx(shifts, abs=4)


def test_two_bodies_in_two_folders_get_one_camera_each():
    views = wide_arc()
    for view in views[1::2]:
        view.folder, view.focal, view.principal_point = "other", 830, (15, -12)
    model = map_whole_scene(views, WIDE_CLOUD, max_error_deg=0.15)
    assert camera_count(model) == 2 and {level for level, _ in varying(model)} == {FOLDER}
    assert focals(model) == pytest.approx([view.focal for view in views], rel=0.005)


@pytest.mark.parametrize(
    ("lens", "written"),
    [
        ({"aspect": 1.1}, (800, 880, 384, 288, 0, 0, 0, 0)),
        ({"tangential": (0.006, -0.004)}, (800, 800, 384, 288, 0, 0, 0.006, -0.004)),
    ],
)
def test_a_lens_that_radial_cannot_hold_is_written_as_opencv(lens, written):
    views = wide_arc(**lens)
    (model,) = synthetic.pipeline(views, *synthetic.observe(views, cloud(3000, (5, 5, 3)))).run()
    (camera,) = model.cameras
    assert camera.model == "OPENCV"
    assert camera.parameters[:4] == pytest.approx(written[:4], abs=4)
    assert camera.parameters[6:] == pytest.approx(written[6:], abs=0.001)


def test_held_values_stay_and_a_starting_value_is_refined():
    given = Intrinsics.parse("RADIAL:f~760,cx=384,k2=0")
    parameters = map_whole_scene(wide_arc(k1=-0.1), WIDE_CLOUD, given).cameras.parameters[0]
    assert parameters[[CX, K2]].tolist() == [0, 0]
    assert parameters[[ZOOM, K1]] == pytest.approx([800, -0.1], rel=0.03)


def test_an_extended_model_keeps_each_photos_own_lens():
    views = wide_arc()
    for view, focal in zip(views, np.linspace(800, 900, 10), strict=True):
        view.focal = focal
    tracks, pairs = synthetic.observe(views, WIDE_CLOUD)
    before = [pair for pair in pairs if pair.second < 9]
    previous = list(synthetic.pipeline(views, tracks, before).run())
    (model,) = synthetic.pipeline(views, tracks, pairs, previous_models=previous).run()
    assert len(previous[0].photos) == 9
    found = [model.cameras[camera].focal_lengths[0] for camera in model.camera_of_photo]
    assert found == pytest.approx([view.focal for view in views], rel=0.01)


def test_a_few_zoomed_photos_keep_their_zoom_in_a_large_model():
    views, ground = synthetic.nadir_survey(2, 20, 100, exif_focal=800)
    ground[:, 2] = np.random.default_rng(0).uniform(-15, 15, len(ground))
    for view in views[:3]:
        view.focal = 880
    found = focals(map_whole_scene(views, ground, max_error_deg=0.6))
    assert found[:3] / np.median(found) == pytest.approx(1.1, abs=0.01)


def test_a_photo_that_is_alone_in_its_folder_may_have_its_own_zoom():
    views = wide_arc()
    for view, focal in zip(views, np.linspace(800, 880, 10), strict=True):
        view.focal = focal
    views[-1].folder = "other"
    assert focals(map_whole_scene(views, WIDE_CLOUD))[-1] == pytest.approx(880, rel=0.005)


def test_adding_a_photo_to_a_flat_survey_keeps_the_focal_length_of_exif():
    views, ground = synthetic.nadir_survey(4, 7, exif_focal=800, k1=-0.1, k3=0.15)
    tracks, pairs = synthetic.observe(synthetic.with_gps(views, 0.5), ground)
    previous = list(synthetic.pipeline(views, tracks, [p for p in pairs if p.second < 27]).run())
    (model,) = synthetic.pipeline(views, tracks, pairs, previous_models=previous).run()
    assert len(model.photos) == 28
    assert model.cameras[0].focal_lengths[0] == pytest.approx(800, rel=0.005)


def test_one_slightly_zoomed_photo_at_the_end_is_found():
    views = wide_arc()
    views[-1].focal = 840
    found = focals(map_whole_scene(views, WIDE_CLOUD))
    assert found[-1] / np.median(found) == pytest.approx(1.05, abs=0.01)


def test_a_tripods_frames_repeat_their_errors_and_are_no_evidence_for_more_freedom():
    views = wide_arc()[:6]
    tracks, pairs = synthetic.observe(views, cloud(300, (4, 4, 3)))
    single_pairs = list(pairs)
    frames = [replace(view, folder=str(n)) for _ in range(10) for n, view in enumerate(views)]
    track = np.repeat(np.arange(len(tracks.starts) - 1), np.diff(tracks.starts))
    photo = np.concatenate([tracks.photo_index + 6 * frame for frame in range(10)])
    xy = np.tile(tracks.xy - synthetic.SIZE / 2, (10, 1))
    pairs += [pair._replace(second=pair.second + 6 * n) for pair in pairs for n in range(1, 10)]
    pairs += [pair._replace(first=pair.first + 6 * n) for pair in pairs[:2] for n in range(1, 10)]
    repeated = synthetic.make_tracks(np.tile(track, 10), photo, xy)
    ((model, _, uncertainty_deg),) = synthetic.pipeline(frames, repeated, pairs).reconstructions()
    assert model.registered.all() and varying(model) == set()
    ((_, _, single_deg),) = synthetic.pipeline(views, tracks, single_pairs).reconstructions()
    assert uncertainty_deg > 0.6 * single_deg
