"""Converts between stored results and the types of `vision.two_view.verified_matches`."""

from slackwater.kinds.builtin.features.results import Features
from slackwater.kinds.builtin.verification.results import SAMPLE_SIZE, Rejected, Verified
from slackwater.kinds.contract import Work
from slackwater.vision.two_view.verification import evenly_spaced
from slackwater.vision.two_view.verified_matches import (
    PhotoKeypoints,
    VerifiedMatches,
    positions_of,
)


def load_keypoints(work: Work, digest: str) -> PhotoKeypoints:
    features = work.input("features", digest, Features)
    arrays = work.load(features.arrays)
    # Copies, since a memory-mapped array would keep one file open for each photo.
    xy, size, angle = (arrays[name].copy() for name in ("xy", "size", "angle"))
    return PhotoKeypoints(xy, size, angle, features.pixel_size, (features.width, features.height))


def load_verified(work: Work, verdict: Verified) -> VerifiedMatches:
    arrays = {name: array.copy() for name, array in work.load(verdict.arrays).items()}
    return VerifiedMatches(
        inliers=arrays["indices"],
        outliers=arrays["outliers"],
        still=arrays["still"],
        unmoved=verdict.unmoved,
        flat=verdict.flat,
        matrix=arrays["matrix"],
        thresholds=verdict.thresholds,
    )


def save_verdict(
    work: Work, photos: tuple[PhotoKeypoints, PhotoKeypoints], matches: VerifiedMatches | None
) -> Verified | Rejected:
    if matches is None:
        return Rejected()
    inliers = matches.inliers
    arrays = work.save(
        indices=inliers,
        sample=positions_of(photos, inliers[evenly_spaced(len(inliers), SAMPLE_SIZE)]),
        matrix=matches.matrix,
        outliers=matches.outliers,
        still=matches.still,
    )
    return Verified(
        count=len(inliers),
        flat=matches.flat,
        arrays=arrays,
        still_count=len(matches.still),
        unmoved=matches.unmoved,
        thresholds=matches.thresholds,
    )
