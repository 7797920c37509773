import numpy as np
import pytest

from slackwater.kinds.builtin.index.job import UpdateIndex
from slackwater.kinds.builtin.index.results import Indexed
from slackwater.kinds.builtin.photo import Skipped
from slackwater.vision.retrieval.binary_codes import INDEXED_FEATURES
from tests.kinds.builtin.given_features import given_stages
from tests.kinds.direct import Direct
from tests.vision.matching.reference import METHODS, random_descriptors


def update(direct, photos):
    return direct.run(UpdateIndex(), each={"features": given_stages(direct, photos)["features"]})


@pytest.mark.parametrize("method", METHODS)
def test_each_photo_has_a_bounded_number_of_codes_that_new_photos_leave_alone(tmp_path, method):
    direct, rng = Direct(tmp_path), np.random.default_rng(0)
    photos = {str(count): random_descriptors(method, count, rng) for count in (0, 9, 2000)}
    before, after = update(direct, photos), update(direct, {"new": photos["9"][:5]} | photos)
    assert before.fingerprints.items() < after.fingerprints.items()
    shapes = [direct.load(one.arrays)["codes"].shape for one in before.results(Indexed).values()]
    assert shapes == [(0, 32), (9, 32), (INDEXED_FEATURES, 32)]


def test_a_photo_without_features_keeps_its_reason(tmp_path):
    assert update(Direct(tmp_path), {"a": None}).only(Skipped).reason == "undecodable"
