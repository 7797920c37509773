from itertools import permutations

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from slackwater.vision.retrieval.binary_codes import codes_of
from slackwater.vision.retrieval.overlap import MAX_DISTANCE, PhotoCodes, count_votes
from tests.vision.matching.reference import distances, random_descriptors


def all_votes(photos):
    return count_votes([PhotoCodes(codes, np.zeros((len(codes), 2), "f4")) for codes in photos]).all


def plain_votes(one, other):
    close, total = distances(one, other) <= MAX_DISTANCE, 0
    for keys in zip(one.view("<u2").T, other.view("<u2").T, strict=True):
        _, *firsts = np.intersect1d(*keys, return_indices=True)
        total += close[*firsts].sum()
    return total


@settings(derandomize=True, deadline=None, max_examples=25)
@given(st.lists(st.integers(0, 40), min_size=1, max_size=5), st.integers(0, 999))
def test_a_pairs_count_is_that_of_its_own_close_codes_that_share_a_key(counts, seed):
    rng = np.random.default_rng(seed)
    scene = random_descriptors("orb", 20, rng)
    photos = [
        scene[rng.integers(0, 20, count)] ^ np.packbits(rng.random((count, 256)) < 0.07, axis=1)
        for count in counts
    ]
    votes = all_votes(photos)
    assert not votes.diagonal().any()
    for one, other in permutations(range(len(photos)), 2):
        assert votes[one, other] == plain_votes(photos[one], photos[other])


def test_noisy_sift_descriptors_are_found_and_unrelated_ones_are_not():
    rng = np.random.default_rng(0)
    seen, unrelated = (random_descriptors("sift", 300, rng) for _ in range(2))
    again = rng.permutation(seen + rng.integers(0, 8, seen.shape, np.uint8))
    votes = all_votes([codes_of(one) for one in (seen, again, unrelated)])
    assert votes[0, 1] > len(seen) > 20 * votes[0, 2]


def test_there_is_no_cap_at_4096_photos():
    photos = list(random_descriptors("orb", 4100, np.random.default_rng(0))[:, None])
    photos[-1] = photos[3]
    assert np.argwhere(all_votes(photos)).tolist() == [[3, 4099], [4099, 3]]
