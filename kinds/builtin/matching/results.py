"""What `matcher.run` gives for each pair. Its items' keys are pair keys."""

import msgspec

from slackwater.storage.assets import Asset

DEFAULT_RATIO = 0.8  # Lowe (2004)


class Matches(msgspec.Struct, frozen=True):
    """Mutual nearest neighbours that pass the ratio test.

    `arrays` holds `indices`, (count, 2) uint16: features of the pair's first and second photo,
    ordered by the first.
    """

    count: int
    arrays: Asset
