import numpy as np
import pycolmap
import pytest

from tests.api.photos.models import CAMERAS, random_arrays, write


def test_pycolmap_reads_back_every_part_of_the_model(tmp_path):
    arrays = random_arrays()
    write(tmp_path, arrays)
    model = pycolmap.Reconstruction(tmp_path / "sparse/0")

    assert (model.num_reg_images(), model.num_points3D()) == (4, 50)
    for index, pose in enumerate(arrays["camera_from_world"]):
        image, expected = model.images[index + 1], CAMERAS[index % 2]
        assert image.name == f"día 0-{index}.jpg"
        assert image.cam_from_world().matrix() == pytest.approx(pose)
        assert (image.camera.model.name, image.camera.width) == ("RADIAL", expected.width)
        assert tuple(image.camera.params) == expected.parameters
    for index, xyz in enumerate(arrays["points"]):
        point, own = model.points3D[index + 1], arrays["point_index"] == index
        assert [*point.xyz, *point.color] == [*xyz, *arrays["colours"][index]]
        seen = [model.images[e.image_id].points2D[e.point2D_idx] for e in point.track.elements]
        assert np.array_equal([observation.xy for observation in seen], arrays["xy"][own])
        assert {observation.point3D_id for observation in seen} == {index + 1}

    stated = [point.error for point in model.points3D.values()]
    model.update_point_3d_errors()
    assert [point.error for point in model.points3D.values()] == pytest.approx(stated)
