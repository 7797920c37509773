import numpy as np

from slackwater.vision.two_view.guided_matching import with_guided_matches
from slackwater.vision.two_view.pair_thresholds import PairThresholds
from slackwater.vision.two_view.verified_matches import PhotoKeypoints, verify_matches

CERTAIN, TRUE, OFF_LINE, ALONG_LINE, STILL = np.split(np.arange(250), [100, 200, 220, 225])


def test_only_doubtful_matches_that_fit_and_move_with_the_scene_are_added():
    rng = np.random.default_rng(0)
    first = rng.uniform([0, 0], [640, 480], (250, 2))
    # The camera steps to the side of a wavy surface, so the epipolar lines are the rows.
    second = first + np.outer(40 + 15 * np.sin(first[:, 1] / 60) + first[:, 0] ** 2 / 2e4, [1, 0])
    second[OFF_LINE, 1] += 6
    second[ALONG_LINE, 0] += [-900, -600, -300, 300, 600]
    second[STILL] = first[STILL]
    photos = tuple(
        PhotoKeypoints(xy.astype(np.float32), np.full(250, 4.0), np.zeros(250), 1.0, (640, 480))
        for xy in (first, second)
    )
    matches = np.column_stack([np.arange(250, dtype=np.uint16)] * 2)
    verified = verify_matches(photos, matches[CERTAIN], PairThresholds(1.5, 15, 0.25), seed=0)

    guided = with_guided_matches(photos, verified, matches[len(CERTAIN) :], 1.5)
    assert guided.inliers[:, 0].tolist() == [*CERTAIN, *TRUE]
