from itertools import pairwise

from slackwater.vision.retrieval.gap_pairs import (
    Evidence,
    GapOptions,
    choose_gap_pairs,
    typical_inlier_share,
)


def chain(photos):
    """The evidence of a walk, in which each photo matches the next."""
    return dict.fromkeys(pairwise(photos), Evidence(400, 500))


def test_a_whole_model_needs_nothing():
    assert choose_gap_pairs(5, [range(5)], chain(range(5))) == (set(), set(), set())


def test_a_left_out_photo_meets_its_best_partner_that_ones_support_and_all_unmatched_photos():
    evidence = chain(range(29)) | {(10, 29): Evidence(20, 60), (5, 6): Evidence(900, 950)}
    pairs, photos, _ = choose_gap_pairs(30, [range(29)], evidence)
    assert {(photo, 29) for photo in range(29)} <= pairs and (10, 11) in pairs
    assert photos == {10, 11, 27, 28, 29} and (5, 6) not in pairs


def test_two_models_are_matched_where_they_meet():
    evidence = chain(range(10)) | chain(range(10, 18)) | {(0, 17): Evidence(0, 40)}
    pairs, photos, _ = choose_gap_pairs(18, [range(10), range(10, 18)], evidence)
    assert {(9, 10), (8, 10), (9, 11), (0, 17)} <= pairs and photos.isdisjoint({4, 5, 14})


def test_many_strangers_get_bounded_work_and_do_not_crowd_out_a_likelier_photo():
    strangers = range(400, 999)
    evidence = chain(range(400)) | {
        (photo - 400, photo): Evidence(0, 9) for photo in range(400, 800)
    }
    evidence |= {(200, 999): Evidence(25, 40)} | chain(strangers)
    pairs, photos, _ = choose_gap_pairs(1000, [range(400)], evidence)
    assert (200, 999) in pairs and {200, 999} <= photos
    assert len(photos) <= 48 + 100 and len(pairs) < 2000
    assert all(photos.intersection(pair) for pair in pairs)


def test_a_photo_of_the_stored_model_is_taken_whatever_the_limit():
    nothing = GapOptions(min_photos=0, photo_share=0)
    assert not choose_gap_pairs(6, [range(5)], chain(range(5)), (), nothing).pairs
    assert (4, 5) in choose_gap_pairs(6, [range(5)], chain(range(5)), {5}, nothing).pairs


def test_the_typical_share_is_that_of_the_photos_best_pairs():
    assert typical_inlier_share(chain(range(3)) | {(0, 2): Evidence(20, 80)}) == 0.8
    assert typical_inlier_share({(0, 1): Evidence(0, 30)}) == 1
