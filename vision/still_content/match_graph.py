"""The verified pairs of a set, with each feature numbered by its still track.

A still track is one thing that keeps its place in the frame: the features that still matches join.
Any other feature is a still track of its own. So an array over the still tracks labels every
feature, and what one pair shows about a feature holds for all photos in which it stands still.
"""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from slackwater.vision.arrays import Indices, Mask
from slackwater.vision.matching.tracks import MatchedPair, label_tracks
from slackwater.vision.two_view.verified_matches import (
    MatchIndices,
    PhotoKeypoints,
    VerifiedMatches,
    verify_matches,
)

Pair = tuple[int, int]
"""The indices of two photos."""


class MatchGraph:
    """The photos and their verified pairs, with the means to count and mark still tracks."""

    def __init__(
        self, photos: Sequence[PhotoKeypoints], pairs: Mapping[Pair, VerifiedMatches], seed: int
    ) -> None:
        self.photos, self.pairs, self._seed = photos, pairs, seed
        still = [MatchedPair(*pair, matches.still) for pair, matches in pairs.items()]
        self.track_of = label_tracks([photo.xy for photo in photos], still)
        """For each photo, the still track of each of its features."""
        self._track_count = sum(map(len, self.track_of))

    def keypoints(self, pair: Pair) -> tuple[PhotoKeypoints, PhotoKeypoints]:
        return self.photos[pair[0]], self.photos[pair[1]]

    def tracks(self, pair: Pair, matches: MatchIndices) -> Indices:
        """(n, 2): the still tracks of each match's two features."""
        return np.column_stack([self.track_of[pair[side]][matches[:, side]] for side in (0, 1)])

    def count(self, matches: Iterable[tuple[Pair, MatchIndices]]) -> Indices:
        """How often each still track occurs in these matches."""
        counts = np.zeros(self._track_count, np.intp)
        for pair, indices in matches:
            np.add.at(counts, self.tracks(pair, indices), 1)
        return counts

    def count_inliers(self, pairs: Iterable[Pair]) -> Indices:
        return self.count((pair, self.pairs[pair].inliers) for pair in pairs)

    def count_still(self, pairs: Iterable[Pair]) -> Indices:
        return self.count((pair, self.pairs[pair].still) for pair in pairs)

    def touching(self, marked: Mask, pair: Pair, matches: MatchIndices) -> Mask:
        """Marks the matches that have a feature on one of the `marked` still tracks."""
        return np.asarray(marked[self.tracks(pair, matches)].any(axis=1))

    def verify(self, pair: Pair, matches: MatchIndices) -> VerifiedMatches | None:
        """Verifies some of a pair's matches, as strictly as all of them were verified."""
        thresholds = self.pairs[pair].thresholds
        return verify_matches(self.keypoints(pair), matches, thresholds, self._seed)
