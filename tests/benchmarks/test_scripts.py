import importlib.util
import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pycolmap
import pytest

from tests.gpu.availability import adapter_or_skip

BENCHMARKS = Path(__file__).parents[2] / "benchmarks"


@pytest.fixture
def reconstruction(monkeypatch):
    monkeypatch.syspath_prepend(BENCHMARKS)
    return importlib.import_module("reconstruction")


def test_the_matching_benchmark_agrees_with_its_peers():
    if importlib.util.find_spec("faiss") is None:
        pytest.skip("faiss comes with the extra `bench`")
    command = [sys.executable, BENCHMARKS / "matching.py", "--features", "99", "--repeats", "1"]
    table = subprocess.check_output(command, text=True)
    for method in ("ORB", "SIFT"):
        for search in ("OpenCV", "faiss", "Slackwater, portable"):
            assert f"| {method} | {search} |" in table


def test_the_card_benchmark_finds_the_same_on_both_devices():
    adapter_or_skip()
    command = [sys.executable, BENCHMARKS / "card.py", "--photos", "3", "--features", "99"]
    rows = [line.split("|") for line in subprocess.check_output(command, text=True).splitlines()]
    digests = {row[1].strip(): row[3] for row in rows if len(row) > 3}
    assert digests["shader"] == digests["one core"] != digests["durable, cpu"]
    assert digests["durable, gpu"] == digests["durable, cpu"]


def test_a_model_is_scored_against_the_truth_beside_its_photos(reconstruction, tmp_path):
    model = pycolmap.synthesize_dataset(pycolmap.SyntheticDatasetOptions())
    poses = {image.name: image.cam_from_world().matrix() for image in model.images.values()}
    photos = tmp_path / "images"
    assert reconstruction.scores(model, photos)["AUC@1°"] == ""

    cameras = {
        name: {"R": pose[:, :3].tolist(), "center": (-pose[:, 3] @ pose[:, :3]).tolist()}
        for name, pose in poses.items()
    }
    (tmp_path / "truth.json").write_text(json.dumps({"cameras": cameras}))
    scores = reconstruction.scores(model, photos)
    assert (scores["registered"], scores["AUC@1°"]) == (str(len(poses)), "100.0")
    assert scores["error, px"] == "0.00"

    for point in model.points3D.values():
        point.xyz = point.xyz + np.array([0.1, 0, 0])
    assert float(reconstruction.scores(model, photos)["error, px"]) > 1
