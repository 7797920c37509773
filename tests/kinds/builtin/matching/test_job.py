import cv2
import numpy as np
import pytest

from slackwater.errors import DataError, MachineError, UsageError
from slackwater.gpu.nearest import NearestSearch
from slackwater.kinds.builtin.matching.job import MatchPairs
from slackwater.kinds.builtin.matching.results import Matches
from slackwater.kinds.builtin.pairs.job import GeneratePairs
from slackwater.kinds.builtin.pairs.results import photos_of
from slackwater.kinds.contract import Work
from slackwater.vision.matching import cpu, search
from tests.gpu.availability import adapter_or_skip, run_without_drivers
from tests.kinds.builtin.given_features import digest_of, given_stages
from tests.kinds.direct import Direct
from tests.vision.matching.reference import METHODS, random_descriptors

each_method = pytest.mark.parametrize("method", METHODS)


class OverlappingPhotos:
    """Photos that share some features, each seen with its own noise, some of them twice."""

    def __init__(self, project, method, counts=(150, 201, 99, 2, 1)):
        rng = np.random.default_rng(0)
        scene = random_descriptors(method, 300, rng)
        self.photos = {}
        for index, count in enumerate(counts):
            seen = scene[rng.integers(0, len(scene), count)]
            self.photos[str(index)] = seen * (rng.random(seen.shape) > rng.random((count, 1)) ** 3)
        self.direct = Direct(project)
        self.stages = given_stages(self.direct, self.photos)
        self.pairs = self.direct.run(GeneratePairs(), after=self.stages)

    def match(self, job, **contract):
        features = {"features": self.stages["features"]}
        return self.direct.run(job, after={"pairs": self.pairs}, each=features, **contract)


def opencv_matches(first, second, ratio):
    brute_force = cv2.BFMatcher(cv2.NORM_HAMMING if first.shape[1] == 32 else cv2.NORM_L2)
    backward = [match.trainIdx for match in brute_force.match(second, first)]
    return [
        [best.queryIdx, best.trainIdx]
        for best, *others in brute_force.knnMatch(first, second, k=2)
        if others
        and best.distance < ratio * others[0].distance
        and backward[best.trainIdx] == best.queryIdx
    ]


@each_method
@pytest.mark.parametrize("ratio", [0.5, 0.75])
def test_the_matches_are_those_of_opencvs_brute_force(tmp_path, method, ratio):
    photo_set = OverlappingPhotos(tmp_path, method)
    descriptors = {digest_of(name): values for name, values in photo_set.photos.items()}
    results = photo_set.match(MatchPairs(ratio=ratio)).results(Matches)
    assert len(results) == 10
    assert sum(matches.count for matches in results.values()) > 30
    for pair, matches in results.items():
        expected = opencv_matches(*(descriptors[photo] for photo in photos_of(pair)), ratio)
        assert photo_set.direct.load(matches.arrays)["indices"].tolist() == expected
        assert matches.count == len(expected)


@each_method
def test_the_gpu_stores_the_same_bytes_under_the_same_identity(tmp_path, monkeypatch, method):
    adapter_or_skip()
    photo_set = OverlappingPhotos(tmp_path, method)
    on_cpu = photo_set.match(MatchPairs(device="cpu"), batch=1)
    monkeypatch.setattr(cpu, "_search", None)
    assert photo_set.match(MatchPairs(device="gpu"), device="gpu", batch=4) == on_cpu


def test_the_ratio_is_part_of_the_identity_and_is_checked(tmp_path):
    photo_set = OverlappingPhotos(tmp_path, "orb")
    usual, strict = (photo_set.match(MatchPairs(ratio=ratio)).fingerprints for ratio in (0.8, 0.7))
    assert set(usual.values()).isdisjoint(strict.values())
    with pytest.raises(UsageError, match="ratio"):
        photo_set.match(MatchPairs(ratio=1.5))


@pytest.mark.parametrize("policy", ["auto", "cpu", "gpu"])
def test_the_estimate_carries_the_device_policy(policy):
    assert MatchPairs(device=policy).estimate().device == policy


def test_only_auto_finishes_on_the_cpu_when_the_gpu_fails_midway(tmp_path, monkeypatch, caplog):
    adapter_or_skip()
    monkeypatch.setattr(search, "MIN_GPU_COMPARISONS", 0)
    working = NearestSearch.search

    def failing(self, pairs):
        yield next(working(self, pairs))
        raise MachineError("the device was lost")

    monkeypatch.setattr(NearestSearch, "search", failing)
    photo_set = OverlappingPhotos(tmp_path, "orb")
    assert photo_set.match(MatchPairs(), device="gpu", batch=4) == photo_set.match(MatchPairs())
    assert caplog.text.count("the device was lost") == 1
    with pytest.raises(MachineError, match="the device was lost"):
        photo_set.match(MatchPairs(device="gpu"), device="gpu")


def test_without_an_adapter_auto_works_and_gpu_says_what_to_install(tmp_path):
    code = """
import pathlib, sys
from slackwater.vision.matching import search
from tests.kinds.builtin.matching.test_job import MachineError, MatchPairs, OverlappingPhotos

search.MIN_GPU_COMPARISONS = 0
photos = OverlappingPhotos(pathlib.Path(sys.argv[1]), "orb")
assert photos.match(MatchPairs(), device="gpu") == photos.match(MatchPairs())
try:
    photos.match(MatchPairs(device="gpu"), device="gpu")
except MachineError as error:
    print(error)
"""
    printed, _ = run_without_drivers(code, tmp_path)
    assert "apt install libvulkan1 mesa-vulkan-drivers" in printed


def test_photos_are_loaded_once_until_the_cache_drops_them(tmp_path, monkeypatch):
    photo_set = OverlappingPhotos(tmp_path, "sift")
    loads, load = [], Work.load
    monkeypatch.setattr(Work, "load", lambda work, asset: loads.append(asset) or load(work, asset))
    roomy = photo_set.match(MatchPairs(), batch=3)
    assert len(loads) == len(photo_set.photos)
    monkeypatch.setattr(search, "MAX_CACHED_FEATURES", 250)
    assert photo_set.match(MatchPairs(), batch=3) == roomy
    assert len(loads) > 2 * len(photo_set.photos)


def test_descriptors_out_of_bounds_fail_the_task_and_name_the_photo(tmp_path):
    photo_set = OverlappingPhotos(tmp_path, "sift")
    photo_set.photos["1"][7] = 200
    photo_set.stages = given_stages(photo_set.direct, photo_set.photos)
    with pytest.raises(DataError, match=f"photo {digest_of('1')}: SIFT values reach 200"):
        photo_set.match(MatchPairs())


def test_pairs_from_other_features_are_refused(tmp_path):
    photo_set = OverlappingPhotos(tmp_path, "orb")
    del photo_set.photos["1"]
    photo_set.stages = given_stages(photo_set.direct, photo_set.photos)
    with pytest.raises(UsageError, match=f"{digest_of('1')}, which has no features"):
        photo_set.match(MatchPairs())
