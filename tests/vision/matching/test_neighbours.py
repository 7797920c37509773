import numpy as np
import pytest

from slackwater.vision.matching.neighbours import NO_DISTANCE, Neighbours, mutual_matches


def found(nearest, distance, runner_up, nearest_queries):
    fields = (np.array(field, np.uint16) for field in (nearest, distance, runner_up))
    return Neighbours(*fields, np.array(nearest_queries, np.uint32) | 7 << 16)


@pytest.mark.parametrize(
    ("distance", "runner_up", "ratio", "squared", "passes"),
    [
        (39, 50, 0.8, False, True),
        (40, 50, 0.8, False, False),
        # In floating point, 0.8 * 0.8 * 25 is a little over 16.
        (16, 25, 0.8, True, False),
        (31999, 50000, 0.8, True, True),
        (65533, 65534, 1, True, True),
        (0, 0, 1, False, False),
        (0, 1, 0.5, False, True),
        (0, NO_DISTANCE, 0.8, True, False),
    ],
)
def test_the_ratio_test_is_strict_and_exact(distance, runner_up, ratio, squared, passes):
    matches = mutual_matches(found([0], [distance], [runner_up], [0]), ratio, squared=squared)
    assert len(matches) == passes


def test_a_target_matches_only_the_query_that_it_chooses():
    neighbours = found([2, 2, 0, 1], [1] * 4, [9] * 4, [2, 0, 1])
    matches = mutual_matches(neighbours, 0.8, squared=False)
    assert matches.tolist() == [[1, 2], [2, 0]]
    assert matches.dtype == np.uint16
