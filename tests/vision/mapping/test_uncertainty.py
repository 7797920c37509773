from dataclasses import replace

import numpy as np
import pytest

from slackwater.vision.mapping.bundle_adjustment import BundleAdjuster
from slackwater.vision.mapping.uncertainty import PoseUncertainty, pair_deviations_deg
from slackwater.vision.mapping.validation import is_valid, remove_unsupported_photos
from tests.vision.mapping import synthetic
from tests.vision.mapping.synthetic import NOISE_PX, OPTIONS, arc, cloud, true_model

ADJUSTMENT = OPTIONS.bundle_adjustment


def uncertain(model):
    adjustment = ADJUSTMENT.with_loss_scale(0.6)
    uncertainty = PoseUncertainty(model, adjustment, OPTIONS, shared_lenses_known=True)
    return uncertainty.uncertain_photos().tolist()


def test_deviations_are_those_that_noise_causes():
    views, rng = arc(4, exif_focal=800), np.random.default_rng(0)
    model = true_model(views, cloud(60, (2, 2, 2)))
    for photo, view in enumerate(views):
        rows = model.observations_of(photo)
        model.xy[rows] = view.project(model.points[model.track[rows]])[0]
    tracks, errors = np.flatnonzero(model.track_length), []
    for _ in range(25):
        noisy = model.copy()
        noisy.xy += rng.normal(0, NOISE_PX, noisy.xy.shape)
        BundleAdjuster(noisy, tracks, ADJUSTMENT.with_loss_scale(10)).run(5)
        errors.append(synthetic.errors_deg(noisy, views))
    at_true_noise = ADJUSTMENT.with_loss_scale(NOISE_PX / ADJUSTMENT.noise_per_loss_scale)
    covariance = BundleAdjuster(model, tracks, at_true_noise).pose_covariance(np.arange(4))
    expected = pair_deviations_deg(model.rotations, model.centres, covariance, OPTIONS.uncertainty)
    found = np.sqrt(np.mean(np.square(errors), axis=0))
    assert found == pytest.approx(expected[np.triu_indices(4, 1)], rel=0.35)


def with_last_photo_seeing(patch):
    """Returns a model whose last photo sees only these points."""
    model = true_model(arc(6, exif_focal=800), np.vstack([patch, cloud(200)]))
    model.remove_observations((model.photo == 5) & (model.track >= len(patch)))
    return model


@pytest.mark.parametrize(("size", "expected"), [(3, []), (0.1, [5])])
def test_a_photo_that_sees_only_a_small_patch_is_uncertain(size, expected):
    model = with_last_photo_seeing(cloud(20, (size, size, size / 2), seed=1))
    assert uncertain(model) == expected
    assert model.registered.all()


def test_a_photo_whose_points_have_no_third_view_is_removed():
    model = with_last_photo_seeing(cloud(50, seed=1))
    model.remove_observations((model.photo < 4) & (model.track < 50))
    assert is_valid(model, [], OPTIONS.validation) and model.registered.all()
    remove_unsupported_photos(model, [], OPTIONS)
    assert is_valid(model, [], OPTIONS.validation)
    assert model.registered.tolist() == [True] * 5 + [False]


def test_photos_from_nearly_one_spot_stay():
    views = arc(3, step_deg=15, exif_focal=800)
    views += [replace(views[0], pose=np.add(views[0].pose, (0, 0, 0, z))) for z in (0.001, 0.1)]
    assert not uncertain(true_model(views, cloud()))


def test_a_strip_of_flat_ground_stays_although_it_may_bow():
    assert not uncertain(true_model(*synthetic.nadir_survey(1, 12)))
