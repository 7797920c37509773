import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from slackwater.vision.geometry.rotations import quaternions


def test_quaternions_are_exact_at_half_turns_too():
    half_turns = Rotation.from_rotvec(np.pi * np.array([*np.eye(3), (0.6, -0.8, 0), (0, 0, 0)]))
    matrices = np.vstack([half_turns.as_matrix(), Rotation.random(200, 0).as_matrix()])
    found = quaternions(matrices)
    assert Rotation.from_quat(found, scalar_first=True).as_matrix() == pytest.approx(matrices)
    assert np.linalg.norm(found, axis=1) == pytest.approx(1)
    assert (found[:, 0] >= 0).all()
