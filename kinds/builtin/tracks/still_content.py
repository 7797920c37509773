"""Runs `vision.still_content` on stored pairs, and stores what it finds."""

from collections.abc import Mapping, Sequence

import numpy as np

from slackwater.kinds.builtin.pairs.results import pair_key, photos_of
from slackwater.kinds.builtin.tracks.results import StillFeatures
from slackwater.kinds.builtin.verification.conversion import (
    load_keypoints,
    load_verified,
    save_verdict,
)
from slackwater.kinds.builtin.verification.results import Rejected, Verified
from slackwater.kinds.contract import Work
from slackwater.vision.still_content.match_graph import MatchGraph
from slackwater.vision.still_content.separation import separate_scene


def separate_still_content(
    work: Work, digests: Sequence[str], rigs: Sequence[str], verified: Mapping[str, Verified]
) -> tuple[dict[str, StillFeatures], dict[str, Verified | Rejected]]:
    """Returns the fields `still` and `revised` of `Tracks`."""
    index_of = {digest: index for index, digest in enumerate(digests)}
    pairs = {}
    for key, verdict in verified.items():
        first, second = (index_of[digest] for digest in photos_of(key))
        pairs[first, second] = load_verified(work, verdict)
    photos = [load_keypoints(work, digest) for digest in digests]
    graph = MatchGraph(photos, pairs, work.seed)
    separation = separate_scene(graph, rigs)

    still = {
        digest: StillFeatures(len(features), work.save(indices=features.astype(np.uint16)))
        for digest, features in zip(digests, separation.still, strict=True)
        if len(features)
    }
    revised = {
        pair_key(digests[pair[0]], digests[pair[1]]): save_verdict(
            work, graph.keypoints(pair), matches
        )
        for pair, matches in separation.revised.items()
    }
    return still, revised
