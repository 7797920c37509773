"""Building tracks from matches by union-find.

Pairs are joined in order of falling number of matches. A match that would put two features of one
photo into a track is ignored, so a conflict costs only the weakest match, and both tracks survive.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from slackwater.vision.jit.kernels import kernel


class MatchedPair(NamedTuple):
    """The verified matches between the photos with the indices `first` and `second`."""

    first: int
    second: int
    indices: NDArray[np.uint16]
    """(n, 2), matching features of the two photos."""


class TrackArrays(NamedTuple):
    """The m observations of all tracks, ordered by track and then by photo."""

    starts: NDArray[np.int64]
    """(tracks + 1,), where each track's observations begin."""
    photo_index: NDArray[np.int32]
    feature_index: NDArray[np.uint16]
    xy: NDArray[np.float32]


def build_tracks(
    positions: Sequence[NDArray[np.float32]], pairs: Sequence[MatchedPair]
) -> TrackArrays:
    """Chains matches into tracks. `positions` holds each photo's feature positions as (n, 2)."""
    offsets, photo_of, _, track_of, next_in_track = _link(positions, pairs)
    members = np.flatnonzero(next_in_track != np.arange(len(next_in_track)))
    members = members[np.argsort(track_of[members], kind="stable")]
    starts = np.flatnonzero(np.diff(track_of[members], prepend=-1, append=len(track_of) + 1))
    return TrackArrays(
        starts.astype(np.int64),
        photo_of[members],
        (members - offsets[photo_of[members]]).astype(np.uint16),
        np.concatenate([np.empty((0, 2), np.float32), *positions])[members],
    )


def label_tracks(
    positions: Sequence[NDArray[np.float32]], pairs: Sequence[MatchedPair]
) -> list[NDArray[np.intp]]:
    """For each photo, the track of each feature. An unmatched feature has a track of its own.

    The labels are below the total number of features.
    """
    linked = _link(positions, pairs)
    return [linked.track_of[nodes] for nodes in linked.nodes]


class _LinkedNodes(NamedTuple):
    """A node is a feature, numbered across all photos."""

    offsets: NDArray[np.intp]
    """Each photo's first node."""
    photo_of: NDArray[np.int32]
    nodes: list[NDArray[np.intp]]
    """For each photo, the node that stands for each of its features."""
    track_of: NDArray[np.intp]
    next_in_track: NDArray[np.intp]


def _link(positions: Sequence[NDArray[np.float32]], pairs: Sequence[MatchedPair]) -> _LinkedNodes:
    counts = [len(xy) for xy in positions]
    offsets = np.cumsum([0, *counts])
    photo_of = np.repeat(np.arange(len(counts), dtype=np.int32), counts)
    nodes = [
        offset + _first_at_same_position(xy) for offset, xy in zip(offsets, positions, strict=False)
    ]

    # Each node starts as a track of its own.
    track_of, next_in_track = np.arange(offsets[-1]), np.arange(offsets[-1])
    photo_marks = np.zeros(len(counts), np.bool_)
    for first, second, indices in sorted(pairs, key=lambda pair: -len(pair.indices)):
        ones, others = nodes[first][indices[:, 0]], nodes[second][indices[:, 1]]
        _join(ones, others, photo_of, track_of, next_in_track, photo_marks)
    return _LinkedNodes(offsets, photo_of, nodes, track_of, next_in_track)


def _first_at_same_position(xy: NDArray[np.float32]) -> NDArray[np.intp]:
    """Maps each feature to the first one at its position.

    Features at one position, which differ only in size or angle, are one observation.
    """
    spots = np.ascontiguousarray(xy).view(np.uint64).ravel()
    _, first, spot_of = np.unique(spots, return_index=True, return_inverse=True)
    return first[spot_of]


@kernel
def _join(
    ones: NDArray[np.intp],
    others: NDArray[np.intp],
    photo_of: NDArray[np.int32],
    track_of: NDArray[np.intp],
    next_in_track: NDArray[np.intp],
    photo_marks: NDArray[np.bool_],
) -> None:
    """Merges the tracks of `ones[i]` and `others[i]`, unless they share a photo.

    Each track is a circular list through `next_in_track`. `photo_marks` is scratch space, which is
    all false on entry and exit.
    """
    for match in range(len(ones)):
        one, other = track_of[ones[match]], track_of[others[match]]
        if one == other:
            continue
        node = one
        while not photo_marks[photo_of[node]]:
            photo_marks[photo_of[node]] = True
            node = next_in_track[node]
        node = next_in_track[other]
        while node != other and not photo_marks[photo_of[node]]:
            node = next_in_track[node]
        conflict = photo_marks[photo_of[node]]
        node = one
        while photo_marks[photo_of[node]]:
            photo_marks[photo_of[node]] = False
            node = next_in_track[node]
        if conflict:
            continue
        node = other
        while track_of[node] != one:
            track_of[node] = one
            node = next_in_track[node]
        next_in_track[one], next_in_track[other] = next_in_track[other], next_in_track[one]
