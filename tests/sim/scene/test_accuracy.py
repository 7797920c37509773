import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from slackwater.sim.scene.accuracy import UNREGISTERED_ERROR_DEG, auc, pose_errors_deg


def pose(centre, rotation_deg=(0, 0, 0)):
    rotation = Rotation.from_rotvec(rotation_deg, degrees=True).as_matrix()
    return np.column_stack([rotation, -rotation @ centre])


TRUE = {"a": pose([0, 0, 0]), "b": pose([1, 0, 0]), "c": pose([2, 0, 0])}


@settings(derandomize=True, deadline=None, max_examples=25)
@given(st.integers(0, 2**32), st.floats(0.01, 100))
def test_the_error_is_invariant_to_a_similarity_transform(seed, scale):
    rng = np.random.default_rng(seed)
    true = {name: pose(rng.normal(size=3), rng.normal(0, 90, 3)) for name in "abcd"}
    transform = np.vstack([pose(rng.normal(size=3), rng.normal(0, 90, 3)), [0, 0, 0, 1]])
    estimated = {name: matrix @ transform * [1, 1, 1, scale] for name, matrix in true.items()}
    assert pose_errors_deg(estimated, true) == pytest.approx(np.zeros(6), abs=1e-4)


def test_a_pair_has_the_larger_of_its_rotation_and_direction_errors():
    estimated = TRUE | {"c": pose([2, np.tan(np.radians(3)), 0], (2, 0, 0))}
    assert pose_errors_deg(estimated, TRUE) == pytest.approx([0, 2, 3], abs=1e-4)


def test_an_unregistered_photo_is_a_miss_in_each_of_its_pairs():
    estimated = {"a": TRUE["a"], "c": TRUE["c"], "stranger": pose([5, 5, 5])}
    assert pose_errors_deg(estimated, TRUE) == pytest.approx(
        [UNREGISTERED_ERROR_DEG, 0, UNREGISTERED_ERROR_DEG], abs=1e-4
    )


def test_auc_gives_each_pair_its_share_of_the_limit():
    assert auc(np.array([0, 1, 4, UNREGISTERED_ERROR_DEG]), limit_deg=4) == pytest.approx(
        100 * 1.75 / 4
    )
