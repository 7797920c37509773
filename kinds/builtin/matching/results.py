"""The results of `matcher.run`, keyed by `pair_key`."""

import msgspec

from slackwater.storage.assets import Asset


class Matches(msgspec.Struct, frozen=True):
    """Mutual nearest neighbours that pass the ratio test.

    `arrays` holds `indices`, (count, 2) uint16: features of the pair's first and second photo,
    ordered by the first.
    """

    count: int
    arrays: Asset
