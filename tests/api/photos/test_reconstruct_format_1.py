"""The photo project in `tests/storage/format-1`, whose photos are gone."""

import shutil
from pathlib import Path

import anyio
import pytest

from slackwater import DataError, NoModelError, open_runtime
from slackwater.kinds.builtin.mapping.results import MappingResult
from slackwater.kinds.builtin.photo import Photo, Skipped
from slackwater.photos.export.writing import export
from slackwater.photos.outputs.project import write_outputs
from slackwater.photos.state import unrecorded_outputs
from tests.api.photos.damage import cancel_all, flip_result, gc, lose_asset, prune, reconstruct

FIRST_FILES, FIRST_CAMPAIGN, FIRST_TRIAGE = 1, 2, 3
LAST_CAMPAIGN, LAST_TRIAGE, LAST_MODEL = 22, 23, 30


@pytest.fixture
def project(tmp_path):
    """A copy of the stored project, with the outputs that the repository leaves out."""
    project = shutil.copytree(Path(__file__).parents[2] / "storage/format-1", tmp_path / "project")

    async def write():
        async with open_runtime(project) as runtime:
            result = await (await runtime.task(LAST_MODEL)).result(MappingResult)
            triaged = await (await runtime.task(LAST_TRIAGE)).result(Photo | Skipped)
            photos = {photo.digest: photo for photo in triaged.values()}
            write_outputs(project, result[""].models, photos, runtime.read)

    anyio.run(write)
    return project


def check_whole(summary):
    assert (summary.scan_sets, summary.forgotten) == ({"card": 2, "day2": 2}, ["view_000.jpg"])
    assert (summary.registered, summary.options.quality) == (4, "fast")
    assert summary.points > 900 and summary.computed["sparse_sfm.run"] == 1


@pytest.mark.parametrize("outputs", [True, False])
def test_its_photos_choices_and_options_are_there_and_it_is_mapped_again(project, outputs):
    if not outputs:
        shutil.rmtree(project / "sparse")
    prune(project)
    summary = reconstruct(project)
    check_whole(summary)
    assert not summary.computed["incremental_reconstruction.run"]
    prune(project)
    assert reconstruct(project, keep="view_000.jpg").registered == 5


def test_it_exports_without_a_run_unless_its_folder_has_been_changed(project, tmp_path):
    assert export(project, "ply", tmp_path / "out").points == 1004
    (project / "sparse/0/images.bin").write_bytes(b"")
    with pytest.raises(DataError, match="not as reconstruct left it"):
        export(project, "ply", tmp_path / "out")


def test_after_a_run_it_exports_from_its_record_and_compares_no_model(project, monkeypatch):
    summary = reconstruct(project)
    prune(project)
    monkeypatch.delattr(unrecorded_outputs, "find_model_and_photos")
    assert export(project, "ply", project / "export").points == summary.points


def test_a_run_that_finds_no_model_leaves_the_stored_one(project):
    with pytest.raises(NoModelError, match="earlier model is left"):
        reconstruct(project, forget=["day2", "view_001.jpg"])
    prune(project)
    assert export(project, "ply", project / "export").points == 1004


@pytest.mark.parametrize("task", [FIRST_CAMPAIGN, LAST_CAMPAIGN])
def test_a_campaign_that_damage_has_reopened_still_counts(project, task):
    flip_result(project, task)
    gc(project)
    cancel_all(project)
    check_whole(reconstruct(project))


def test_a_campaign_that_cannot_be_computed_again_is_an_error(project):
    flip_result(project, FIRST_FILES)
    gc(project)
    with pytest.raises(DataError, match="record of the photos and options is damaged"):
        reconstruct(project)


def test_a_forgotten_photos_lost_working_copy_brings_back_no_earlier_model(project):
    lose_asset(project, FIRST_TRIAGE, "view_000.jpg")
    check_whole(reconstruct(project))
