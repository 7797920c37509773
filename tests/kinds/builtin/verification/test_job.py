"""The verifier and the track builder, on rendered photos whose true geometry is known."""

import itertools

import numpy as np
import pytest

from slackwater.errors import UsageError
from slackwater.kinds.builtin.features.job import ExtractRootSift
from slackwater.kinds.builtin.features.results import Features
from slackwater.kinds.builtin.importing.job import ImportImages
from slackwater.kinds.builtin.matching.job import MatchPairs
from slackwater.kinds.builtin.pairs.job import GeneratePairs
from slackwater.kinds.builtin.pairs.results import photos_of
from slackwater.kinds.builtin.photo import Photo
from slackwater.kinds.builtin.tracks.job import BuildTracks
from slackwater.kinds.builtin.tracks.results import Tracks
from slackwater.kinds.builtin.verification.job import VerifyPairs
from slackwater.kinds.builtin.verification.results import SAMPLE_SIZE, Rejected, Verified
from slackwater.sim.scene import render_photos
from tests.kinds.direct import Direct


class RenderedPhotos:
    def __init__(self, folder, count=3, **scene):
        self.truth = render_photos(folder / "photos", count=count, size=(480, 360), **scene)
        self.direct = direct = Direct(folder / "project")
        photos = direct.run(ImportImages(paths=[str(folder / "photos")]))
        self.names = {photo.digest: photo.name for photo in photos.results(Photo).values()}
        self.features = direct.run(ExtractRootSift(), after={"photos": photos})
        pairs = direct.run(GeneratePairs(), after={"photos": photos, "features": self.features})
        self.matches = direct.run(
            MatchPairs(device="cpu"), after={"pairs": pairs}, each={"features": self.features}
        )

    def verify(self, job, **contract):
        each = {"matches": self.matches, "features": self.features}
        return self.direct.run(job, each=each, **contract)

    def verified(self):
        verdicts = self.verify(VerifyPairs()).results(Verified | Rejected)
        return {pair: each for pair, each in verdicts.items() if isinstance(each, Verified)}

    def tracks(self, verifier):
        after, each = {"features": self.features}, {"verified": self.verify(verifier)}
        return self.direct.run(BuildTracks(), after=after, each=each).only(Tracks)

    def true_share(self, first, second, first_xy, second_xy):
        points = self.truth.points_behind(self.names[first], first_xy)
        misses = self.truth.project(self.names[second], points) - second_xy
        return np.mean(np.hypot(*misses.T) < 3)


@pytest.fixture(scope="module")
def harbour(tmp_path_factory):
    return RenderedPhotos(tmp_path_factory.mktemp("harbour"))


def test_verified_matches_show_one_point_and_the_sample_is_of_them(harbour):
    features = harbour.features.results(Features)
    verified = harbour.verified()
    assert len(verified) == 3
    for pair, verdict in verified.items():
        arrays = harbour.direct.load(verdict.arrays)
        xy = [
            harbour.direct.load(features[photo].arrays)["xy"][indices]
            for photo, indices in zip(photos_of(pair), arrays["indices"].T, strict=True)
        ]
        assert not verdict.flat
        assert len(arrays["indices"]) == verdict.count
        assert harbour.true_share(*photos_of(pair), *xy) > 0.9
        assert len(arrays["sample"]) == min(verdict.count, SAMPLE_SIZE)
        assert set(map(bytes, arrays["sample"])) <= set(map(bytes, np.stack(xy, axis=1)))


@pytest.mark.parametrize("scene", ["flat", "pure_rotation"])
def test_flat_ground_and_a_panorama_are_verified_as_flat(tmp_path, scene):
    verified = RenderedPhotos(tmp_path, count=2, **{scene: True}).verified()
    assert [verdict.flat for verdict in verified.values()] == [True]


def test_batch_and_cores_change_no_result(harbour):
    one = harbour.verify(VerifyPairs(), batch=1, cores=1)
    assert one.stored == harbour.verify(VerifyPairs(), batch=16, cores=2).stored


@pytest.mark.parametrize("strict", [{"min_inliers": 10_000}, {"min_inlier_share": 1.0}])
def test_pairs_under_either_minimum_are_rejected(harbour, strict):
    verdicts = harbour.verify(VerifyPairs(max_error=0.2, **strict)).results(Verified | Rejected)
    assert list(verdicts.values()) == [Rejected()] * 3


@pytest.mark.parametrize("wrong", [{"max_error": 0}, {"min_inliers": 7}, {"min_inlier_share": 2}])
def test_a_parameter_out_of_range_is_named(harbour, wrong):
    with pytest.raises(UsageError, match=next(iter(wrong))):
        harbour.verify(VerifyPairs(**wrong))


def test_tracks_follow_one_point_through_photos_in_digest_order(harbour):
    tracks = harbour.tracks(VerifyPairs())
    arrays = harbour.direct.load(tracks.arrays)
    assert tracks.photos == sorted(harbour.names)
    assert len(arrays["starts"]) == tracks.count + 1
    whole = arrays["starts"][:-1][np.diff(arrays["starts"]) == 3]
    assert len(whole) > 30
    for one, other in itertools.combinations(range(3), 2):
        xy = arrays["xy"][whole + one], arrays["xy"][whole + other]
        assert harbour.true_share(tracks.photos[one], tracks.photos[other], *xy) > 0.9


def test_rejected_pairs_give_no_tracks(harbour):
    assert harbour.tracks(VerifyPairs(min_inliers=10_000)).count == 0
