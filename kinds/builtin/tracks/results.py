"""The single result of `track_builder.run`."""

import msgspec

from slackwater.storage.assets import Asset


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
