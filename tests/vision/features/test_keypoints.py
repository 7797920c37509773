import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from slackwater.vision.features.keypoints import Keypoints, select


def keypoints(rng, xy, strength):
    labels = np.arange(len(xy))[:, None]
    return Keypoints(xy, rng.integers(1, 4, len(xy)), rng.random(len(xy)), strength, labels)


def test_one_busy_corner_does_not_take_all_features():
    rng = np.random.default_rng(0)
    xy = np.vstack([rng.uniform(0, 200, (500, 2)), rng.uniform(200, 800, (100, 2))])
    kept = select(keypoints(rng, xy, np.arange(600.0)[::-1]), 200, 800)
    # All of the weak ones elsewhere, and the strongest of the corner.
    assert sorted(kept.descriptors[:, 0]) == [*range(100), *range(500, 600)]


@settings(derandomize=True, deadline=None)
@given(st.integers(0, 2**32), st.integers(0, 300), st.integers(1, 200))
def test_the_choice_is_coarsest_first_whatever_the_order_given(seed, found, count):
    rng = np.random.default_rng(seed)
    given = keypoints(rng, rng.integers(0, 20, (found, 2)) + 0.5, rng.integers(0, 3, found))
    kept = select(given, count, 20)
    assert len(kept.xy) == min(found, count)
    assert (np.diff(kept.size) <= 0).all()
    shuffled = select(given.take(rng.permutation(found)), count, 20)
    assert np.array_equal(shuffled.descriptors, kept.descriptors)
