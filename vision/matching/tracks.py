"""Chains matches into tracks by union-find, splitting those that contradict themselves.

Matches join strongest pair first. One that would put two features of a photo into one track is
passed over, so a conflict costs the weakest link and both of its sides survive.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from slackwater.vision.jit.kernels import kernel


class Link(NamedTuple):
    first: int
    second: int
    indices: NDArray[np.uint16]
    """(n, 2), matching features of the two photos."""


class Chains(NamedTuple):
    """The arrays of `Tracks`."""

    starts: NDArray[np.int64]
    photo_index: NDArray[np.int32]
    feature_index: NDArray[np.uint16]
    xy: NDArray[np.float32]


def chain(positions: Sequence[NDArray[np.float32]], links: Sequence[Link]) -> Chains:
    """`positions` holds each photo's features, (n, 2)."""
    counts = [len(xy) for xy in positions]
    offsets = np.cumsum([0, *counts])
    photo_of = np.repeat(np.arange(len(counts), dtype=np.int32), counts)
    nodes = [offset + _first_at_spot(xy) for offset, xy in zip(offsets, positions, strict=False)]

    track_of, following = np.arange(offsets[-1]), np.arange(offsets[-1])
    marks = np.zeros(len(counts), np.bool_)
    for first, second, indices in sorted(links, key=lambda link: -len(link.indices)):
        ones, others = nodes[first][indices[:, 0]], nodes[second][indices[:, 1]]
        _join(ones, others, photo_of, track_of, following, marks)

    members = np.flatnonzero(following != np.arange(len(following)))
    members = members[np.argsort(track_of[members], kind="stable")]
    starts = np.flatnonzero(np.diff(track_of[members], prepend=-1, append=len(track_of) + 1))
    return Chains(
        starts.astype(np.int64),
        photo_of[members],
        (members - offsets[photo_of[members]]).astype(np.uint16),
        np.concatenate([np.empty((0, 2), np.float32), *positions])[members],
    )


def _first_at_spot(xy: NDArray[np.float32]) -> NDArray[np.intp]:
    """SIFT describes one spot once for each of its angles. They are one observation."""
    spots = np.ascontiguousarray(xy).view(np.uint64).ravel()
    _, first, spot_of = np.unique(spots, return_index=True, return_inverse=True)
    return first[spot_of]


@kernel
def _join(
    ones: NDArray[np.intp],
    others: NDArray[np.intp],
    photo_of: NDArray[np.int32],
    track_of: NDArray[np.intp],
    following: NDArray[np.intp],
    marks: NDArray[np.bool_],
) -> None:
    """Each track is a ring through `following`. `marks` is scratch, false on entry and exit."""
    for match in range(len(ones)):
        one, other = track_of[ones[match]], track_of[others[match]]
        if one == other:
            continue
        node = one
        while not marks[photo_of[node]]:
            marks[photo_of[node]] = True
            node = following[node]
        node = following[other]
        while node != other and not marks[photo_of[node]]:
            node = following[node]
        conflict = marks[photo_of[node]]
        node = one
        while marks[photo_of[node]]:
            marks[photo_of[node]] = False
            node = following[node]
        if conflict:
            continue
        node = other
        while track_of[node] != one:
            track_of[node] = one
            node = following[node]
        following[one], following[other] = following[other], following[one]
