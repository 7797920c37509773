"""The view graph, whose nodes are photos and whose edges are verified pairs."""

from collections.abc import Sequence

import numpy as np

from slackwater.vision.arrays import Mask
from slackwater.vision.two_view.photo_pair import PhotoPair


def connected_components(pairs: Sequence[PhotoPair], photo_count: int) -> list[Mask]:
    """Returns the connected groups of two or more photos, largest first."""
    label = np.arange(photo_count)
    for pair in pairs:
        if label[pair.first] != label[pair.second]:
            label[label == label[pair.second]] = label[pair.first]
    groups = [label == each for each in np.flatnonzero(np.bincount(label, minlength=1) > 1)]
    return sorted(groups, key=lambda group: -group.sum())


def pairs_among(pairs: Sequence[PhotoPair], photos: Mask) -> list[PhotoPair]:
    return [pair for pair in pairs if photos[pair.first] and photos[pair.second]]
