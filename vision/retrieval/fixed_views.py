"""Groups the photos that show the same view, such as the frames of a camera on a tripod."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from slackwater.vision.arrays import Indices

# Two photos show the same view if they have this many unmoved votes for each code. Two frames from
# a tripod have about eight, and photos that are a step apart have less than one.
MIN_VOTES_PER_CODE = 2


def first_photo_of_view(unmoved_votes: NDArray[np.int32], code_counts: Sequence[int]) -> Indices:
    """For each photo, the first one that shows its view. That may be the photo itself.

    Each photo is compared with the first photos only, so a camera that creeps starts new views.
    """
    first_of = np.arange(len(code_counts))
    firsts: list[int] = []
    for photo, count in enumerate(code_counts):
        votes = unmoved_votes[photo, firsts]
        if votes.max(initial=0) > MIN_VOTES_PER_CODE * count:
            first_of[photo] = firsts[votes.argmax()]
        else:
            firsts.append(photo)
    return first_of
