import numpy as np
import pytest

from slackwater.photos.export.scale import scaled, trainer_scale
from tests.api.photos.models import loaded, random_arrays


def in_cameras(model):
    poses = model.camera_from_world[model.photo_index]
    return np.einsum("nij,nj->ni", poses[..., :3], model.points[model.point_index]) + poses[..., 3]


@pytest.mark.parametrize("median_depth", [1, 10, 60])
def test_a_scale_that_works_is_kept(median_depth):
    assert trainer_scale(scaled(loaded(random_arrays()), median_depth / 10)) == 1


@pytest.mark.parametrize("median_depth", [0.001, 0.13, 120, 5000])
def test_depths_are_brought_between_the_near_and_far_planes(median_depth):
    model = scaled(loaded(random_arrays()), median_depth / 10)
    scale = trainer_scale(model)
    seen = in_cameras(scaled(model, scale))
    assert seen[:, 2].min() > 2 and seen[:, 2].max() < 20
    assert seen == pytest.approx(scale * in_cameras(model))


@pytest.mark.parametrize("distance", [1, 1e5])
def test_one_close_up_among_many_photos_is_not_culled(distance):
    arrays = random_arrays(photos=40)
    arrays["points"] *= 0.01
    arrays["camera_from_world"][:, :, 3] *= np.array([0.01] + [distance] * 39)[:, None]
    model = loaded(arrays)
    assert in_cameras(scaled(model, trainer_scale(model)))[:, 2].min() > 0.2
