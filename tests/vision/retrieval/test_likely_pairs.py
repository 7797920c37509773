"""The choice of pairs where much of each photo stands still in the frame."""

from itertools import combinations, pairwise

import numpy as np

from slackwater.vision.retrieval.capture_order import PairablePhoto
from slackwater.vision.retrieval.likely_pairs import likely_pairs
from slackwater.vision.retrieval.overlap import PhotoCodes
from slackwater.vision.retrieval.pair_options import PairOptions

OPTIONS = PairOptions(12, top_k=4, minimum_evidence_count=1, neighbours=0, scanset_filter="any")
WALL = np.random.default_rng(0).integers(0, 256, (3000, 32), np.uint8)


def view(start, count, shift=0.0):
    """A stretch of the wall, whose features lie in a row across the frame."""
    xy = np.column_stack([np.arange(count) * 5 + shift, np.zeros(count)])
    return PhotoCodes(WALL[start : start + count], xy.astype(np.float32))


def chosen(codes):
    photos = [PairablePhoto(str(number), "", None) for number in range(len(codes))]
    return set(likely_pairs(photos, codes, OPTIONS))


def test_a_backdrop_that_two_rounds_share_does_not_hide_which_photos_overlap():
    steps = np.random.default_rng(0).permutation(30)
    photos = [(view(10 * step, 40), view(2000, 500, shift=100 * (step // 15))) for step in steps]
    pairs = chosen([PhotoCodes(*map(np.concatenate, zip(*parts, strict=True))) for parts in photos])
    assert {tuple(sorted(pair)) for pair in pairwise(np.argsort(steps))} <= pairs


def test_fixed_cameras_are_paired_with_each_other_and_each_frame_with_its_camera():
    rng = np.random.default_rng(0)
    camera_of = rng.permutation(np.repeat(range(5), 10)).tolist()
    pairs = chosen([view(20 * camera, 100, shift=rng.uniform(0, 20)) for camera in camera_of])
    firsts = sorted(camera_of.index(camera) for camera in range(5))
    assert set(combinations(firsts, 2)) <= pairs
    for photo, camera in enumerate(camera_of):
        assert photo in firsts or (camera_of.index(camera), photo) in pairs
