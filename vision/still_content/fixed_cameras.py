"""Finds the pairs in which the still matches are the scene, and the moving ones a passer-by.

That is so for a camera on a tripod. What stands still before it fills the frame, and other cameras
see the same with parallax. A caption or a bonnet meets neither condition, and a turntable's
backdrop meets the second only if it was shot in rounds from several heights.
"""

from collections import defaultdict
from collections.abc import Collection

import numpy as np
from numpy.typing import NDArray

from slackwater.vision.arrays import Indices, Mask
from slackwater.vision.still_content.match_graph import MatchGraph, Pair
from slackwater.vision.two_view.relative_pose import RelativePoseOptions, parallax
from slackwater.vision.two_view.still_matches import leaves_behind
from slackwater.vision.two_view.verification import evenly_spaced
from slackwater.vision.two_view.verified_matches import MatchIndices, positions_of

# Still matches fill the frame if they spread over this share of the area of all its features.
MIN_AREA_SHARE = 0.4
# They must also be this share of the features. A tiled watermark spreads as far, but has fewer.
MIN_FEATURE_SHARE = 0.05
# Two photos are of one view if this share of the still features of each has its place in both.
SAME_VIEW_SHARE = 0.5
# As a share of the image's longer side. Lens distortion in a panorama feigns less parallax.
MIN_PARALLAX = 0.003
PARALLAX_SAMPLE = 64  # matches; a quantile of their errors is all that is needed
# A turntable has at least this many times as many steps in a round as it has rounds.
MIN_STEPS_PER_ROUND = 2


def pairs_with_passers_by(graph: MatchGraph) -> set[Pair]:
    """The pairs of a fixed camera whose verified motion is not that of the scene."""
    filled = [pair for pair in graph.pairs if _still_matches_fill_frame(graph, pair)]
    if all(graph.pairs[pair].unmoved for pair in filled):
        return set()

    other_views = _still_content_from_other_views(graph, filled)
    has_depth = graph.count(other_views.items()) > 0
    fixed = [pair for pair in filled if _camera_stood_still(graph, pair, has_depth)]
    # A view is the photos that a fixed camera took from one place.
    view_of = np.arange(len(graph.photos))
    for first, second in fixed:
        view_of[view_of == view_of[second]] = view_of[first]
    view_count = len({view_of[photo] for pair in other_views for photo in pair})
    moved = [pair for pair in fixed if not graph.pairs[pair].unmoved]
    return set() if _is_turntable(graph, moved, view_of, view_count) else set(moved)


def _still_matches_fill_frame(graph: MatchGraph, pair: Pair) -> bool:
    still, xy = graph.pairs[pair].still, graph.photos[pair[0]].xy
    is_dense = len(still) >= MIN_FEATURE_SHARE * len(xy)
    return is_dense and _area(xy[still[:, 0]]) >= MIN_AREA_SHARE * _area(xy)


def _camera_stood_still(graph: MatchGraph, pair: Pair, has_depth: Mask) -> bool:
    """Whether the still matches that have a depth prove it, without a caption's help."""
    verified, photos = graph.pairs[pair], graph.keypoints(pair)
    still = verified.still[graph.touching(has_depth, pair, verified.still)]
    if len(still) < verified.thresholds.min_inliers:
        return False
    pixel_sizes = np.array([photo.pixel_size for photo in photos])
    return verified.unmoved or leaves_behind(
        verified, positions_of(photos, still), pixel_sizes, verified.thresholds.max_error
    )


def _area(xy: NDArray[np.float32]) -> float:
    """The area between the quartiles of (n, 2) points, which a few strays do not enlarge."""
    low, high = np.quantile(xy, [0.25, 0.75], axis=0)
    return float(np.prod(high - low))


def _still_content_from_other_views(
    graph: MatchGraph, filled: Collection[Pair]
) -> dict[Pair, MatchIndices]:
    """The matches with parallax of the features that are still in the `filled` pairs.

    They are verified on their own, because a passer-by may have outvoted them.
    """
    is_still = graph.count_still(filled) > 0
    found = {}
    for pair, verified in graph.pairs.items():
        first, second = (graph.track_of[photo][is_still[graph.track_of[photo]]] for photo in pair)
        in_both = np.intersect1d(first, second)
        if len(in_both) >= SAME_VIEW_SHARE * max(len(first), len(second)):
            continue
        # What has its place in both photos, such as a caption, can only be mismatched elsewhere.
        matches = np.concatenate([verified.inliers, verified.outliers])
        matches = matches[~np.isin(graph.tracks(pair, matches), in_both).any(axis=1)]
        seen = graph.verify(pair, matches[graph.touching(is_still, pair, matches)])
        if seen and _has_parallax(graph, pair, seen.inliers):
            found[pair] = seen.inliers
    return found


def _has_parallax(graph: MatchGraph, pair: Pair, matches: MatchIndices) -> bool:
    photos = graph.keypoints(pair)
    xy = positions_of(photos, matches[evenly_spaced(len(matches), PARALLAX_SAMPLE)])
    sizes = np.array([photo.image_size for photo in photos])
    # These are rays for a focal length equal to the longer side, which the zooms then vary.
    rays = (xy - sizes / 2) / sizes.max(axis=1, keepdims=True)
    zooms = np.geomspace(*RelativePoseOptions().guessed_zoom_search)
    return parallax(rays[:, 0], rays[:, 1], zooms) >= MIN_PARALLAX


def _is_turntable(
    graph: MatchGraph, moved: Collection[Pair], view_of: Indices, view_count: int
) -> bool:
    """Whether what moves in these pairs is a solid that turns on the spot, in many steps."""
    seen = defaultdict(list)
    for pair in moved:
        if not graph.pairs[pair].flat:
            for photo, features in zip(pair, graph.pairs[pair].inliers.T, strict=True):
                seen[photo].append(graph.photos[photo].xy[features])
    if not seen or len(seen) / view_count < MIN_STEPS_PER_ROUND * view_count:
        return False

    # The solid stays on the spot if its centre varies less, within each view, than its own extent.
    points = [np.concatenate(parts) for parts in seen.values()]
    centres, views = np.array([xy.mean(axis=0) for xy in points]), view_of[list(seen)]
    wandering = np.mean([centres[views == view].var(axis=0).sum() for view in views])
    return bool(wandering < np.mean([xy.var(axis=0).sum() for xy in points]))
