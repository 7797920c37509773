import shutil

import numpy as np
import pytest

from slackwater.errors import DataError, UsageError
from slackwater.kinds.builtin.features.job import (
    ExtractOrb,
    ExtractOrbBatch,
    ExtractRootSift,
    ExtractSift,
)
from slackwater.kinds.builtin.features.results import Features
from slackwater.kinds.builtin.importing.job import ImportImages
from slackwater.kinds.builtin.photo import Skipped
from tests.kinds.direct import Direct
from tests.vision.images.pictures import digest, noise, save


@pytest.fixture
def direct(tmp_path):
    return Direct(tmp_path / "project")


@pytest.fixture
def photo(tmp_path):
    return save(tmp_path / "photos/a.jpg", noise(200, 150).repeat(2, axis=0).repeat(2, axis=1))


def run(direct, job, folder):
    return direct.run(job, after={"photos": direct.run(ImportImages(paths=[str(folder)]))})


@pytest.mark.parametrize(
    ("job", "method", "descriptor_bytes"),
    [(ExtractOrb, "orb", 32), (ExtractSift, "sift", 128), (ExtractRootSift, "rootsift", 128)],
)
def test_features_are_stored_as_their_result_describes(
    direct, photo, job, method, descriptor_bytes
):
    result = run(direct, job(max_side=200, max_features=50), photo).only(Features)
    assert (result.method, result.count, result.pixel_size) == (method, 50, 2)
    assert (result.width, result.height) == (400, 300)
    arrays = direct.load(result.arrays)
    assert {name: (array.shape, array.dtype) for name, array in arrays.items()} == {
        "xy": ((50, 2), np.float32),
        "size": ((50,), np.float32),
        "angle": ((50,), np.float32),
        "descriptors": ((50, descriptor_bytes), np.uint8),
    }
    assert (np.diff(arrays["size"]) <= 0).all()
    assert 200 < arrays["xy"][:, 0].max() < 400


def test_copies_are_extracted_once_and_unusable_files_stop_nothing(direct, photo):
    shutil.copy(photo, photo.with_name("copy.jpg"))
    photo.with_name("empty.jpg").touch()
    cut = photo.with_name("cut.jpg")
    cut.write_bytes(photo.read_bytes()[:5000])
    results = run(direct, ExtractOrb(), photo.parent).results(Features | Skipped)
    assert list(results) == [digest(photo), digest(cut)]
    assert results[digest(photo)].count > 0
    assert "ends early" in results[digest(cut)].reason


def test_batches_give_the_same_results_as_single_photos(direct, photo):
    save(photo.with_name("b.png"), noise(seed=1))
    single, batched = (run(direct, job, photo.parent) for job in (ExtractOrb(), ExtractOrbBatch()))
    assert single.results(Features) == batched.results(Features)
    assert ExtractOrb().estimate().max_batch == 1 < ExtractOrbBatch().estimate().max_batch


def test_identity_follows_content_and_parameters_but_not_the_path(direct, photo):
    first = run(direct, ExtractOrb(), photo).fingerprints
    renamed = photo.rename(photo.with_name("renamed.jpg"))
    assert run(direct, ExtractOrb(), renamed).fingerprints == first
    assert run(direct, ExtractOrb(max_side=300), renamed).fingerprints != first
    assert run(direct, ExtractOrb(max_features=9), renamed).fingerprints != first


def test_a_photo_changed_after_its_import_fails_and_so_is_never_stored(direct, photo):
    photos = direct.run(ImportImages(paths=[str(photo)]))
    save(photo, noise(seed=1))
    with pytest.raises(DataError, match="has changed"):
        direct.run(ExtractOrb(), after={"photos": photos})


@pytest.mark.parametrize("wrong", [{"max_side": 0}, {"max_features": 0}, {"max_features": 40_000}])
def test_parameters_out_of_range_are_refused(direct, photo, wrong):
    with pytest.raises(UsageError, match=next(iter(wrong))):
        run(direct, ExtractRootSift(**wrong), photo)
