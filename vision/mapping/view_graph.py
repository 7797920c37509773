"""The view graph, whose nodes are photos and whose edges are verified pairs."""

from collections.abc import Sequence

import numpy as np

from slackwater.vision.arrays import Mask
from slackwater.vision.mapping.rigs import Rigs
from slackwater.vision.two_view.photo_pair import PhotoPair


def connected_components(pairs: Sequence[PhotoPair], rigs: Rigs) -> list[Mask]:
    """Returns the connected groups of two or more photos, largest first. A rig counts as one."""
    label = rigs.of_photo.copy()
    for pair in pairs:
        if label[pair.first] != label[pair.second]:
            label[label == label[pair.second]] = label[pair.first]
    rig_counts = np.bincount(label[np.unique(rigs.of_photo)], minlength=1)
    groups = [label == each for each in np.flatnonzero(rig_counts > 1)]
    return sorted(groups, key=lambda group: -group.sum())


def pairs_among(pairs: Sequence[PhotoPair], photos: Mask) -> list[PhotoPair]:
    return [pair for pair in pairs if photos[pair.first] and photos[pair.second]]
