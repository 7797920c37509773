from dataclasses import replace

import numpy as np
import pytest

from slackwater.vision.mapping.bundle_adjustment import NOISE_PER_SCALE, Adjustment
from slackwater.vision.mapping.uncertainty import drop_uncertain, pair_deviations_deg
from slackwater.vision.mapping.validation import is_sound
from tests.vision.mapping import synthetic
from tests.vision.mapping.synthetic import NOISE_PX, arc, cloud, true_model


def test_deviations_are_those_that_noise_causes():
    views, rng = arc(4, exif_focal=800), np.random.default_rng(0)
    model = true_model(views, cloud(60, (2, 2, 2)))
    for photo, view in enumerate(views):
        rows = model.seen_by(photo)
        model.xy[rows] = view.project(model.points[model.track[rows]])[0]
    tracks, errors = np.flatnonzero(model.length), []
    for _ in range(25):
        noisy = model.copy()
        noisy.xy += rng.normal(0, NOISE_PX, noisy.xy.shape)
        Adjustment(noisy, tracks, 10).run(5)
        errors.append(synthetic.errors_deg(noisy, views))
    covariance = Adjustment(model, tracks, NOISE_PX / NOISE_PER_SCALE).pose_covariance()
    expected = pair_deviations_deg(model.rotations, model.centres, covariance)
    found = np.sqrt(np.mean(np.square(errors), axis=0))
    assert found == pytest.approx(expected[np.triu_indices(4, 1)], rel=0.35)


def hanging_on(patch):
    """A model whose last photo sees only these points."""
    model = true_model(arc(6, exif_focal=800), np.vstack([patch, cloud(200)]))
    model.used &= (model.photo < 5) | (model.track < len(patch))
    model.recount()
    return model


@pytest.mark.parametrize(("size", "kept"), [(3, 6), (0.1, 5)])
def test_a_photo_that_hangs_on_a_small_patch_leaves(size, kept):
    model = hanging_on(cloud(20, (size, size, size / 2), seed=1))
    assert drop_uncertain(model, 0.6) == (kept < 6)
    assert np.flatnonzero(model.registered).tolist() == list(range(kept))


def test_a_photo_whose_points_no_third_view_has_leaves():
    model = hanging_on(cloud(50, seed=1))
    model.used &= (model.photo >= 4) | (model.track >= 50)
    model.recount()
    assert is_sound(model, []) and model.registered.tolist() == [True] * 5 + [False]


def test_photos_from_nearly_one_spot_stay():
    views = arc(3, step_deg=15, exif_focal=800)
    views += [replace(views[0], pose=np.add(views[0].pose, (0, 0, 0, z))) for z in (0.001, 0.1)]
    assert not drop_uncertain(true_model(views, cloud()), 0.6)


def test_a_strip_of_flat_ground_stays_although_it_may_bow():
    assert not drop_uncertain(true_model(*synthetic.nadir_survey(1, 12)), 0.6)
