"""The geometric verifier's job: one item for each matched pair."""

from collections.abc import Iterator
from typing import Annotated

from msgspec import Meta

from slackwater.kinds.builtin.features.results import Features
from slackwater.kinds.builtin.matching.results import Matches
from slackwater.kinds.builtin.pairs.results import photos_of
from slackwater.kinds.builtin.verification.results import SAMPLE_SIZE, Rejected, Verified
from slackwater.kinds.contract import MIB, Estimate, Inputs, Item, Job, Work


class VerifyPairs(Job):
    """Keeps the matches that fit one rigid scene. It needs `matches` and `features` in `each=`."""

    revision = 1

    max_error: Annotated[float, Meta(gt=0, le=100)] = 1.5
    """An inlier's largest distance from the epipolar line.

    It is in pixels of the reduced image in which the features were detected.
    """
    min_inliers: Annotated[int, Meta(ge=8)] = 15
    """Any seven matches fit some fundamental matrix, so fewer than eight prove nothing."""
    min_inlier_share: Annotated[float, Meta(ge=0, le=1)] = 0.25
    """A pair is also rejected if less than this share of its matches are inliers."""

    def plan(self, inputs: Inputs) -> Iterator[Item]:
        for pair in inputs.keys("matches"):
            features = [("features", photo) for photo in photos_of(pair)]
            yield Item(pair, needs=[("matches", pair), *features])

    def estimate(self) -> Estimate:
        return Estimate(memory_bytes=32 * MIB, max_batch=64)

    def run(self, work: Work) -> Verified | Rejected:
        import numpy as np

        from slackwater.vision.two_view.verification import (
            VerificationOptions,
            evenly_spaced,
            verify,
        )

        matches = work.input("matches", work.key, Matches)
        if matches.count < self.min_inliers:
            return Rejected()
        indices = work.load(matches.arrays)["indices"]
        photos = [work.input("features", photo, Features) for photo in photos_of(work.key)]
        features = [work.load(photo.arrays) for photo in photos]
        xy, size, angle = (
            np.stack([features[side][name][indices[:, side]] for side in (0, 1)], axis=1)
            for name in ("xy", "size", "angle")
        )
        min_inliers = max(self.min_inliers, round(self.min_inlier_share * matches.count))
        options = VerificationOptions(self.max_error, min_inliers)
        pixel_sizes = np.array([photo.pixel_size for photo in photos])
        # Each keypoint's size and angle are passed as one complex number.
        geometry = verify(xy, size * np.exp(1j * angle), pixel_sizes, options, work.seed)
        if geometry is None:
            return Rejected()
        inliers = geometry.inliers
        arrays = work.save(
            indices=indices[inliers],
            sample=xy[inliers[evenly_spaced(len(inliers), SAMPLE_SIZE)]],
            matrix=geometry.matrix,
        )
        return Verified(count=len(inliers), flat=geometry.flat, arrays=arrays)
