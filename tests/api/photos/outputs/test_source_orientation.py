import numpy as np
import pytest

from slackwater.kinds.builtin.mapping.results import StoredModel
from slackwater.kinds.builtin.photo import WorkingCopy
from slackwater.photos.outputs.model import LoadedModel
from slackwater.photos.outputs.source_orientation import in_source_orientation
from slackwater.storage.assets import Asset
from tests.api.photos.models import CAMERAS, random_arrays


def model():
    described = StoredModel(
        photos=[], cameras=CAMERAS, point_count=50, reprojection_px=0, arrays=Asset("")
    )
    return LoadedModel.of(described, random_arrays(), list("abcd"))


def errors_px(model):
    poses = model.camera_from_world[model.photo_index]
    local = (poses[:, :, :3] @ model.points[model.point_index, :, None])[..., 0] + poses[:, :, 3]
    rays = local[:, :2] / local[:, 2:]
    cameras = np.array([camera.parameters for camera in model.cameras])
    f, cx, cy, k1, k2 = cameras[model.camera_of_photo[model.photo_index]].T
    squared = np.square(rays).sum(axis=1)
    xy = rays * (f * (1 + k1 * squared + k2 * squared**2))[:, None] + np.column_stack([cx, cy])
    return np.linalg.norm(xy - model.xy, axis=1)


@pytest.mark.parametrize("turns", [1, 2, 3])
def test_a_turned_photo_is_seen_at_its_stored_pixels_by_a_camera_of_its_own(turns):
    solved = model()
    solved.xy[np.flatnonzero(solved.photo_index == 0)[0]] = 101, 41
    stored = in_source_orientation(
        solved, [WorkingCopy(Asset(""), 320, 240, 2, turns), *[None] * 3]
    )
    assert errors_px(stored) == pytest.approx(errors_px(solved))
    assert np.linalg.det(stored.camera_from_world[:, :, :3]) == pytest.approx(1)

    marked = np.zeros((240, 320))
    marked[20, 50] = 1
    image = np.rot90(marked, -turns)
    assert stored.xy[stored.photo_index == 0][0] == pytest.approx(
        2 * np.argwhere(image)[0, ::-1] + 1
    )
    own, _, shared, _ = (stored.cameras[index] for index in stored.camera_of_photo)
    assert (own.height // 2, own.width // 2) == image.shape and shared == CAMERAS[0]
