import itertools

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from slackwater.vision.matching.tracks import MatchedPair, build_tracks

PHOTOS, FEATURES = 5, 6
POSITIONS = [
    np.array([(photo, feature) for feature in range(FEATURES)], np.float32)
    for photo in range(PHOTOS)
]


def link(first, second, *matches):
    return MatchedPair(first, second, np.array(matches, np.uint16).reshape(-1, 2))


def tracks_of(pairs, positions=POSITIONS):
    tracks = build_tracks(positions, pairs)
    seen = list(zip(tracks.photo_index.tolist(), tracks.feature_index.tolist(), strict=True))
    assert tracks.xy.tolist() == [positions[photo][feature].tolist() for photo, feature in seen]
    return sorted(seen[start:end] for start, end in itertools.pairwise(tracks.starts))


def tracks_by_sets(pairs):
    track_of = {}
    for first, second, indices in sorted(pairs, key=lambda link: -len(link.indices)):
        for one, other in indices.tolist():
            ends = (first, one), (second, other)
            joined = frozenset().union(*(track_of.get(end, {end}) for end in ends))
            if len(dict(joined)) == len(joined):
                track_of.update(dict.fromkeys(joined, joined))
    return sorted(map(sorted, set(track_of.values())))


def test_matches_chain_through_the_photos_between():
    pairs = [link(2, 3, (4, 0)), link(0, 1, (1, 2)), link(1, 2, (2, 4))]
    assert tracks_of(pairs) == [[(0, 1), (1, 2), (2, 4), (3, 0)]]


def test_a_conflict_costs_the_weakest_link_and_both_sides_survive():
    false = link(0, 2, (0, 1))
    pairs = [false, link(0, 1, (0, 0), (1, 1)), link(1, 2, (0, 0), (1, 1))]
    assert tracks_of(pairs) == [[(0, 0), (1, 0), (2, 0)], [(0, 1), (1, 1), (2, 1)]]


def test_features_at_one_spot_are_one_observation():
    positions = [xy.copy() for xy in POSITIONS]
    positions[1][3] = positions[1][2]
    pairs = [link(0, 1, (0, 2)), link(1, 2, (3, 5))]
    assert tracks_of(pairs, positions) == [[(0, 0), (1, 2), (2, 5)]]


def test_no_matches_give_no_tracks():
    assert tracks_of([]) == []
    assert tracks_of([], positions=[]) == []


def test_a_photo_without_features_shifts_no_other():
    positions = [POSITIONS[0], np.empty((0, 2), np.float32), POSITIONS[2]]
    assert tracks_of([link(0, 2, (5, 0))], positions) == [[(0, 5), (2, 0)]]


features = st.integers(0, FEATURES - 1)
photo_pairs = st.sampled_from(list(itertools.combinations(range(PHOTOS), 2)))


@given(st.dictionaries(photo_pairs, st.lists(st.tuples(features, features), max_size=FEATURES)))
def test_any_matches_give_the_tracks_that_joining_sets_gives(matches):
    pairs = [link(*pair, *found) for pair, found in matches.items()]
    assert tracks_of(pairs) == tracks_by_sets(pairs)
