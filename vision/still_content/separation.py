"""Separates the scene from the rest, and verifies again the pairs that had mixed them up.

Where a pair has both still matches and a verified motion, only one of the two is the scene. That
is the motion, unless `fixed_cameras` finds it to be a passer-by's. A pair in which nothing moves
decides nothing: it may be two photos from one spot, or two that share only a backdrop. But if it
is of two panoramas' views, their other views decide for it.
"""

from collections import Counter
from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np

from slackwater.vision.arrays import Indices, Mask
from slackwater.vision.still_content.fixed_cameras import pairs_with_passers_by
from slackwater.vision.still_content.match_graph import MatchGraph, Pair
from slackwater.vision.two_view.verified_matches import MatchIndices, VerifiedMatches


class Separation(NamedTuple):
    still: list[Indices]
    """For each photo, the features that stand still in the frame and are not the scene."""
    revised: dict[Pair, VerifiedMatches | None]
    """The new verdicts on the pairs whose inliers were not all of the scene."""


def separate_scene(graph: MatchGraph, rigs: Sequence[str] = ()) -> Separation:
    """`rigs` has a key for each photo, if any two share one, as the views of a panorama do."""
    passed = pairs_with_passers_by(graph)
    moved = [pair for pair in graph.pairs if not graph.pairs[pair].unmoved and pair not in passed]
    is_still = _still_tracks(graph, moved, _carried_along(graph, moved, rigs) if rigs else [])
    is_foreign = is_still | (graph.count_inliers(passed) > 0)
    is_scene = graph.count_inliers(_mostly_without(graph, is_foreign, moved)) > 0
    is_scene |= graph.count_still(passed) > 0
    revised = {
        pair: graph.verify(pair, _matches_of_scene(graph, pair, is_foreign, is_scene))
        for pair, verified in graph.pairs.items()
        if pair not in passed and graph.touching(is_foreign, pair, verified.inliers).any()
    }
    for pair in sorted(passed):
        still = graph.pairs[pair].still
        revised[pair] = graph.verify(pair, still[~graph.touching(is_foreign, pair, still)])
    return Separation([np.flatnonzero(is_still[tracks]) for tracks in graph.track_of], revised)


def _carried_along(graph: MatchGraph, moved: Collection[Pair], rigs: Sequence[str]) -> list[Pair]:
    """The pairs in which nothing moves, although it does in most pairs between their two rigs.

    Such views show little but what carries the camera: a tripod, a car's roof, or a logo over them.
    """

    def rigs_of(pair: Pair) -> frozenset[str]:
        return frozenset(rigs[photo] for photo in pair)

    moving, verified = Counter(map(rigs_of, moved)), Counter(map(rigs_of, graph.pairs))
    return [
        pair
        for pair, matches in graph.pairs.items()
        if matches.unmoved and 2 * moving[rigs_of(pair)] > verified[rigs_of(pair)]
    ]


def _still_tracks(graph: MatchGraph, moved: Collection[Pair], carried: Collection[Pair]) -> Mask:
    """Marks the still tracks that stay behind when the scene moves.

    A far point, or one on a turntable's axis, does so now and then. But it moves with the scene at
    least as often.
    """
    stays = graph.count_still([*moved, *carried]) // 2  # a still match has its track twice
    moves = graph.count_inliers(_mostly_without(graph, stays > 0, moved))
    return stays > moves


def _matches_of_scene(
    graph: MatchGraph, pair: Pair, is_foreign: Mask, is_scene: Mask
) -> MatchIndices:
    """A pair's matches without the foreign ones."""
    inliers = graph.pairs[pair].inliers
    foreign = graph.touching(is_foreign, pair, inliers)
    of_scene = graph.touching(is_scene, pair, inliers) & ~foreign
    if foreign.sum() >= of_scene.sum():
        # The geometry is a backdrop's or a passer-by's, which has features that no pair has marked.
        inliers = inliers[of_scene]
    matches = np.concatenate([inliers, graph.pairs[pair].outliers])
    return matches[~graph.touching(is_foreign, pair, matches)]


def _mostly_without(graph: MatchGraph, marked: Mask, pairs: Collection[Pair]) -> list[Pair]:
    """The pairs in which most inliers have no feature on a `marked` still track."""
    return [
        pair
        for pair in pairs
        if graph.touching(marked, pair, graph.pairs[pair].inliers).mean() < 0.5
    ]
