"""A photo that the first mapping leaves out gets a second round."""

import functools
import re
import shutil
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image

from slackwater.kinds.builtin.mapping.results import MappingResult
from slackwater.photos import second_round
from slackwater.photos.left_out import NOT_RETRIED
from slackwater.photos.pipeline import MORE_MATCHES
from slackwater.photos.second_round import is_better
from slackwater.sim.scene import render_photos
from slackwater.sim.scene.accuracy import pose_errors_deg
from slackwater.vision.retrieval.gap_pairs import GapOptions, choose_gap_pairs
from tests.api.photos.damage import prune, reconstruct

NEAR, ADDED, FAR = ["view_007.jpg", "view_008.jpg", "view_009.jpg"], "view_006.jpg", "view_018.jpg"
MORE_FEATURES = "features.extract.more"


class InterruptedRunError(Exception):
    pass


def interrupt_after_more_features(stages):
    if MORE_MATCHES in stages:
        raise InterruptedRunError


@pytest.fixture(scope="module")
def shoot(tmp_path_factory):
    """Three photos and one from far aside, whose first run was interrupted in the second round."""
    root = tmp_path_factory.mktemp("shoot")
    truth = render_photos(root / "all", count=20, size=(480, 360))
    project = root / "project"
    with pytest.raises(InterruptedRunError):
        photos = (root / "all" / name for name in [*NEAR, FAR])
        reconstruct(project, *photos, on_progress=interrupt_after_more_features)
    return SimpleNamespace(root=root, project=project, truth=truth, summary=reconstruct(project))


def worst_error_deg(summary, truth):
    found = {name: np.array(pose) for name, pose in summary.camera_from_world.items()}
    return pose_errors_deg(found, {name: truth.camera_from_world[name] for name in found}).max()


def test_the_far_photo_is_placed_by_a_run_that_resumes_the_second_round(shoot):
    summary = shoot.summary
    assert summary.models == [4] and worst_error_deg(summary, shoot.truth) < 0.5
    assert (summary.computed[MORE_FEATURES], summary.computed["sparse_sfm.run"]) == (0, 1)


def test_a_rerun_computes_nothing_and_reports_the_second_rounds_pairs(shoot, tmp_path):
    project = shutil.copytree(shoot.project, tmp_path / "project")
    (project / "report.html").unlink()
    prune(project)
    again = reconstruct(project)
    assert again.digest == shoot.summary.digest and not any(again.computed.values())
    pages = [(each / "report.html").read_text("utf-8") for each in (project, shoot.project)]
    new, old = (re.search("What to shoot next.*?</svg>", page, re.DOTALL)[0] for page in pages)
    assert new == old and "Shoot between" not in new


def test_a_photo_for_which_the_round_has_no_room_is_told_so_again(shoot, tmp_path, monkeypatch):
    project = shutil.copytree(shoot.project, tmp_path / "project")
    without_room = functools.partial(choose_gap_pairs, options=GapOptions(min_photos=0))
    monkeypatch.setattr(second_round, "choose_gap_pairs", without_room)
    summary = reconstruct(project, remap=True)
    assert [(note.photo, note.reason) for note in summary.skipped] == [(FAR, NOT_RETRIED)]
    prune(project)
    assert reconstruct(project).skipped == summary.skipped


def test_adding_photos_keeps_the_far_one_and_a_stranger_is_left_out(shoot, tmp_path):
    project = shutil.copytree(shoot.project, tmp_path / "project")
    noise = np.random.default_rng(0).integers(0, 256, (45, 60), np.uint8)
    Image.fromarray(noise).resize((480, 360)).save(tmp_path / "stranger.jpg")
    summary = reconstruct(project, shoot.root / "all" / ADDED, tmp_path / "stranger.jpg")
    assert summary.models == [5] and worst_error_deg(summary, shoot.truth) < 0.5
    assert summary.computed[MORE_FEATURES] <= 2
    (stranger,) = summary.skipped
    assert "overlaps no other" in stranger.reason and "view_" not in stranger.reason


@pytest.mark.parametrize(
    ("second", "first", "expected"),
    [
        ([6], [5], True),
        ([9], [6, 4], True),
        ([2], [], True),
        ([5], [5], False),
        ([5, 2], [5], False),
    ],
)
def test_the_second_result_must_relate_more_photos(second, first, expected):
    def result(sizes):
        return MappingResult([SimpleNamespace(photos=[""] * size) for size in sizes], {})

    assert is_better(result(second), result(first)) == expected
