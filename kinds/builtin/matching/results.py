"""The results of `matcher.run`, keyed by the two photos' digests (see `pair_key`)."""

import msgspec

from slackwater.storage.assets import Asset


class Matches(msgspec.Struct, frozen=True):
    """Mutual nearest neighbours that pass the ratio test.

    `arrays` holds `indices`, (count, 2) uint16. Each row has a feature's index in the pair's first
    photo, and its match's index in the second. The rows are sorted by the first column.
    With a `guided_ratio`, `ambiguous` holds the matches that pass only that, in the same form.
    """

    count: int
    arrays: Asset
