"""What `visual_index.update` gives for each photo. Its items' keys are photo digests."""

import msgspec

from slackwater.storage.assets import Asset


class Indexed(msgspec.Struct, frozen=True, tag=True):
    """One photo's segment of the index.

    `arrays` holds `codes`, (n, 32) uint8: one for each of its n coarsest features.
    """

    arrays: Asset
