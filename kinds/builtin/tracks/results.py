"""The single result of `track_builder.run`."""

import msgspec

from slackwater.kinds.builtin.verification.results import Rejected, Verified
from slackwater.storage.assets import Asset


class StillFeatures(msgspec.Struct, frozen=True):
    """A photo's features on what stands still in the frame, such as a backdrop or a caption.

    `arrays` holds `indices`, (count,) uint16, into the photo's features. No track has any of them.
    """

    count: int
    arrays: Asset


class Tracks(msgspec.Struct, frozen=True, kw_only=True):
    """All tracks. A track is the features that show one point, at most one in each photo.

    `arrays` holds, for m observations ordered by track, then photo:
      starts         (count + 1,) int64, where each track's observations begin
      photo_index    (m,) int32, into `photos`
      feature_index  (m,) uint16, into that photo's features
      xy             (m, 2) float32, in the same pixels as the features
    """

    photos: list[str]
    """The sorted digests of all photos with features."""
    count: int
    arrays: Asset
    still: dict[str, StillFeatures] = {}
    """By digest, the photos that have still content."""
    revised: dict[str, Verified | Rejected] = {}
    """By pair key, the verdicts that replace the verifier's.

    These pairs had inliers on still content, or on something that passed a fixed camera.
    """
