from dataclasses import replace

import numpy as np
import pytest

from slackwater.vision.mapping.covisibility import Covisibility
from slackwater.vision.mapping.final_check import check_model
from slackwater.vision.mapping.uncertainty import PoseUncertainty
from tests.vision.mapping import synthetic
from tests.vision.mapping.synthetic import OPTIONS, arc, cloud, true_model

ADJUSTMENT = OPTIONS.bundle_adjustment.with_loss_scale(0.6)


def test_a_photo_that_sees_only_a_small_patch_is_cut_out_with_its_cause():
    patch = cloud(20, (0.1, 0.1, 0.05), seed=1)
    model = true_model(arc(6, exif_focal=800), np.vstack([patch, cloud(400, (5, 5, 3))]))
    model.remove_observations((model.photo == 5) & (model.track >= len(patch)))
    uncertainty_deg, rejections = check_model(model, [], ADJUSTMENT, OPTIONS)
    assert rejections == {5: "uncertain_pose"} and model.registered_count == 5
    assert 0 < uncertainty_deg < 0.6


def test_a_short_arc_of_a_turntable_is_refused_unless_its_lens_is_known():
    views = arc(5, step_deg=6, wobble=0, distance=18, focal=1100)
    model = true_model(views, cloud(300, (2, 2, 1)))
    assert check_model(model, [], ADJUSTMENT, OPTIONS) == (
        None,
        dict.fromkeys(range(5), "uncertain_shape"),
    )
    model.cameras.is_estimated[:] = False
    assert check_model(model, [], ADJUSTMENT, OPTIONS).uncertainty_deg < 0.6


@pytest.mark.parametrize("count", [4, 8])
def test_true_errors_are_within_three_times_the_stated_uncertainty(count):
    views = arc(count, step_deg=min(12, 360 / count), wobble=1, principal_point=(4, -3))
    pipeline = synthetic.pipeline(views, *synthetic.observe(views, cloud(150, (4, 4, 3))))
    ((model, _, uncertainty_deg),) = pipeline.reconstructions()
    errors = synthetic.errors_deg(model, views)
    assert np.median(errors) / 2 < uncertainty_deg < 20 * np.median(errors)
    assert np.mean(errors < 3 * uncertainty_deg) >= 0.95


def test_only_the_observations_of_a_thin_link_are_isolated():
    model = true_model(arc(3, exif_focal=800), cloud(100, (1, 1, 1)))
    model.remove_observations((model.photo == 2) & (model.track >= 5))
    isolated = Covisibility(model).isolated_observations(10)
    assert model.photo[isolated].tolist() == [2] * 5


def test_a_sample_of_a_large_model_states_what_all_photos_would():
    model = true_model(arc(30, step_deg=12, wobble=1, exif_focal=800), cloud(100, (4, 4, 3)))
    sampling = replace(OPTIONS, uncertainty=replace(OPTIONS.uncertainty, max_photos=18))
    whole, sample = (PoseUncertainty(model, ADJUSTMENT, each) for each in (OPTIONS, sampling))
    assert len(sample.photos) <= 18
    assert sample.typical_deg() == pytest.approx(whole.typical_deg(), rel=0.2)
