import subprocess
import sys

import numpy as np
import pycolmap
import pytest

from slackwater.errors import MachineError
from tests.api.photos.models import random_arrays, write


def stamps(project):
    files = (path for path in project.rglob("*") if path.is_file())
    return {path: (path.stat().st_ino, path.stat().st_mtime_ns) for path in files}


def test_each_model_has_a_folder_and_the_largest_a_coloured_cloud(tmp_path):
    largest = random_arrays()
    write(tmp_path, largest, random_arrays(1, photos=2, points=9))
    assert pycolmap.Reconstruction(tmp_path / "sparse/1").num_points3D() == 9
    cloud = pycolmap.Reconstruction()
    cloud.import_PLY(tmp_path / "points.ply")
    points = [cloud.points3D[key] for key in sorted(cloud.points3D)]
    assert np.array([point.xyz for point in points]) == pytest.approx(largest["points"])
    assert np.array_equal([point.color for point in points], largest["colours"])


def test_an_unchanged_run_touches_no_file(tmp_path):
    digest = write(tmp_path, random_arrays())
    before = stamps(tmp_path)
    assert write(tmp_path, random_arrays()) == digest
    assert stamps(tmp_path) == before


def test_the_digest_follows_the_models_alone(tmp_path):
    one, other = random_arrays(), random_arrays(1)
    digest = write(tmp_path / "a", one, other)
    assert write(tmp_path / "b", one, other) == digest
    other["colours"][-1, 0] ^= 1
    assert write(tmp_path / "a", one, other) != digest


def test_a_file_in_the_way_is_named(tmp_path):
    (tmp_path / "sparse").touch()
    with pytest.raises(MachineError, match=r"sparse.*cannot be written"):
        write(tmp_path, random_arrays())


def test_the_host_loads_no_heavy_library_for_it():
    code = "import sys, slackwater.photos.outputs.project; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"cv2", "numba", "scipy", "PIL"} & set(loaded)


def test_a_users_own_points_ply_is_set_aside_and_ours_is_replaced(tmp_path):
    (tmp_path / "points.ply").write_bytes(b"ply\ncomment cleaned by its owner")
    for seed in 0, 1:
        write(tmp_path, random_arrays(seed))
    (kept,) = (tmp_path / "sparse-kept").iterdir()
    assert (kept.name, kept.read_bytes()[-5:]) == ("points-1.ply", b"owner")
