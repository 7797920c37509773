"""What `track_builder.run` gives, as its one result."""

import msgspec

from slackwater.storage.assets import Asset


class Tracks(msgspec.Struct, frozen=True, kw_only=True):
    """Features of several photos that show one point. No track holds a photo twice.

    `arrays` holds, for m observations ordered by track, then photo:
      starts         (count + 1,) int64, where each track's observations begin
      photo_index    (m,) int32, into `photos`
      feature_index  (m,) uint16, into that photo's features
      xy             (m, 2) float32, in the frame of the features
    """

    photos: list[str]
    """The digests of all photos with features, in order."""
    count: int
    arrays: Asset
