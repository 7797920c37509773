"""The geometric verifier's job: one item for each matched pair."""

from collections.abc import Iterator
from typing import Annotated

from msgspec import Meta

from slackwater.kinds.builtin.matching.results import Matches
from slackwater.kinds.builtin.pairs.results import photos_of
from slackwater.kinds.builtin.verification.results import Rejected, Verified
from slackwater.kinds.contract import MIB, Estimate, Inputs, Item, Job, Work
from slackwater.vision.two_view.pair_thresholds import DEFAULTS, PairThresholds


class VerifyPairs(Job):
    """Keeps the matches that fit one rigid scene. It needs `matches` and `features` in `each=`.

    Where the matcher has kept ambiguous matches too, guided matching adds those that fit.
    """

    revision = 2

    max_error: Annotated[float, Meta(gt=0, le=100)] = DEFAULTS.max_error
    """An inlier's largest distance from the epipolar line.

    It is in pixels of the reduced image in which the features were detected.
    """
    min_inliers: Annotated[int, Meta(ge=8)] = DEFAULTS.min_inliers
    """Any seven matches fit some fundamental matrix, so fewer than eight prove nothing."""
    min_inlier_share: Annotated[float, Meta(ge=0, le=1)] = DEFAULTS.min_inlier_share
    """A pair is also rejected if less than this share of its matches are inliers.

    Matches that stand still in the frame do not count, if the others have a geometry of their own.
    """

    def plan(self, inputs: Inputs) -> Iterator[Item]:
        for pair in inputs.keys("matches"):
            features = [("features", photo) for photo in photos_of(pair)]
            yield Item(pair, needs=[("matches", pair), *features])

    def estimate(self) -> Estimate:
        return Estimate(memory_bytes=32 * MIB, max_batch=64)

    def run(self, work: Work) -> Verified | Rejected:
        from slackwater.kinds.builtin.verification.conversion import load_keypoints, save_verdict
        from slackwater.vision.two_view.guided_matching import with_guided_matches
        from slackwater.vision.two_view.verified_matches import verify_matches

        matches = work.input("matches", work.key, Matches)
        if matches.count < self.min_inliers:
            return Rejected()
        first, second = (load_keypoints(work, digest) for digest in photos_of(work.key))
        photos, arrays = (first, second), work.load(matches.arrays)
        thresholds = PairThresholds(self.max_error, self.min_inliers, self.min_inlier_share)
        verified = verify_matches(photos, arrays["indices"], thresholds, work.seed)
        if verified and "ambiguous" in arrays:
            verified = with_guided_matches(photos, verified, arrays["ambiguous"], self.max_error)
        return save_verdict(work, photos, verified)
