from itertools import combinations

import numpy as np
import pytest
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from slackwater.kinds.builtin.index.job import UpdateIndex
from slackwater.kinds.builtin.pairs.job import GeneratePairs
from slackwater.kinds.builtin.pairs.results import Candidates, pair_key, photos_of
from tests.kinds.builtin.given_features import digest_of, given_stages
from tests.kinds.direct import Direct
from tests.vision.matching.reference import METHODS, random_descriptors

STEP, REACH = 20, 6


def walk(method, count):
    """Photos along a wall, named out of order. Each overlaps those fewer than REACH steps away."""
    rng = np.random.default_rng(0)
    wall = random_descriptors(method, STEP * (count + REACH), rng)
    return {
        f"{name}.jpg": rng.permutation(wall[STEP * place : STEP * (place + REACH)])
        for place, name in enumerate(rng.permutation(count))
    }


def unrelated(names):
    rng = np.random.default_rng(0)
    return {name: random_descriptors("orb", 30, rng) for name in names}


def keys(pairs_of_names):
    return {pair_key(digest_of(one), digest_of(other)) for one, other in pairs_of_names}


def within(steps, names):
    return keys(
        pair for step in range(1, steps + 1) for pair in zip(names, names[step:], strict=False)
    )


@pytest.fixture
def choose(tmp_path):
    def choose(job, photos, other_files=None, details=None):
        direct = Direct(tmp_path)
        stages = given_stages(direct, photos, other_files, details)
        index = direct.run(UpdateIndex(), each={"features": stages["features"]})
        return direct.run(job, after=stages, each={"index": index}).only(Candidates).pairs

    return choose


@pytest.mark.parametrize("count", [0, 1, 2, 12])
def test_a_small_set_gets_every_pair(choose, count):
    photos = unrelated(map(str, range(count)))
    assert choose(GeneratePairs(), photos) == sorted(keys(combinations(photos, 2)))


@pytest.mark.parametrize("all_pairs_up_to", [2, 20])
def test_skipped_blank_and_repeated_photos_are_left_out(choose, all_pairs_up_to):
    photos = unrelated("abc") | {"undecodable": None, "blank": np.zeros((0, 32), np.uint8)}
    others = {"unreadable": None, "copy of a": digest_of("a")}
    chosen = choose(GeneratePairs(all_pairs_up_to=all_pairs_up_to), photos, others)
    assert chosen == sorted(keys(combinations("abc", 2)))


@pytest.mark.parametrize("method", METHODS)
def test_a_large_set_gets_its_strongest_overlaps(choose, method):
    photos = walk(method, 150)
    chosen = set(choose(GeneratePairs(top_k=4, neighbours=0), photos))
    assert within(2, list(photos)) <= chosen <= within(REACH - 1, list(photos))


def test_neighbours_by_name_are_paired_without_other_evidence(choose):
    names = [f"frame{number}.png" for number in range(40)]
    expected = within(3, names)
    assert expected <= set(choose(GeneratePairs(top_k=1, neighbours=3), unrelated(names)))
    assert not expected <= set(choose(GeneratePairs(top_k=1, neighbours=0), unrelated(names)))


def test_capture_time_overrules_names(choose):
    names = [str(name) for name in np.random.default_rng(0).permutation(30)]
    times = {name: {"captured_at_s": second} for second, name in enumerate(names)}
    assert within(2, names) <= set(choose(GeneratePairs(), unrelated(names), details=times))


def test_neighbours_on_the_ground_are_paired_across_the_date_line(choose):
    names = [str(name) for name in np.random.default_rng(0).permutation(30)]
    fixes = {
        name: {"gps": {"latitude_deg": -17, "longitude_deg": (step * 1e-4 - 1e-3) % 360 - 180}}
        for step, name in enumerate(names)
    }
    photos = unrelated([*names, "no fix"])
    assert within(1, names) <= set(choose(GeneratePairs(), photos, details=fixes))


def test_a_fix_that_every_photo_repeats_adds_no_pair(choose):
    photos = walk("orb", 30)
    stale = {name: {"gps": {"latitude_deg": 55, "longitude_deg": 13}} for name in photos}
    assert choose(GeneratePairs(), photos, details=stale) == choose(GeneratePairs(), photos)


def test_too_little_evidence_drops_pairs_but_leaves_the_graph_connected(choose):
    photos = walk("orb", 30) | unrelated(["stray"])
    generous, strict = (
        choose(GeneratePairs(top_k=20, neighbours=0, minimum_evidence_count=least), photos)
        for least in (0, 1024)
    )
    assert set(strict) < set(generous)
    digests, ends = np.unique([photos_of(pair) for pair in strict], return_inverse=True)
    graph = coo_array((np.ones(len(strict)), ends.reshape(-1, 2).T), (len(photos),) * 2)
    assert (len(digests), connected_components(graph)[0]) == (len(photos), 1)


@pytest.mark.parametrize("count", [6, 30])
@pytest.mark.parametrize(
    ("scanset_filter", "within_a_set"),
    [("any", {True, False}), ("same", {True}), ("others", {False})],
)
def test_scan_sets_filter_every_pair(choose, count, scanset_filter, within_a_set):
    photos = walk("orb", count)
    details = {name: {"scan_set": "ab"[place % 2]} for place, name in enumerate(photos)}
    set_of = {digest_of(name): fields["scan_set"] for name, fields in details.items()}
    chosen = choose(GeneratePairs(scanset_filter=scanset_filter), photos, details=details)
    assert {set_of[one] == set_of[other] for one, other in map(photos_of, chosen)} == within_a_set


@pytest.mark.parametrize("panoramas", [3, 15])
def test_a_panoramas_view_pairs_with_its_like_in_the_next_and_never_with_its_own(choose, panoramas):
    view = {"yaw_deg": 0, "pitch_deg": 0, "width": 9, "height": 9, "focal_px": 5}
    details = {
        f"{number}-{side}": {"rig": str(number), "view": view | {"name": side}}
        for number in range(panoramas)
        for side in ("front", "left", "back")
    }
    chosen = set(choose(GeneratePairs(), unrelated(details), details=details))
    assert within(2, list(details)[::3]) <= chosen
    assert chosen.isdisjoint(keys((f"{n}-front", f"{n}-left") for n in range(panoramas)))


def test_a_copy_is_paired_with_its_original_only_on_request(choose):
    job = GeneratePairs(exclude_same_asset=False)
    assert set(choose(job, unrelated("ab"), {"copy": digest_of("a")})) == keys(["aa", "ab"])


@pytest.mark.parametrize("method", METHODS)
def test_new_photos_bring_in_no_pair_of_old_ones(choose, method):
    photos = walk(method, 75)
    old = {name: values for place, (name, values) in enumerate(photos.items()) if place % 15}
    added = set(choose(GeneratePairs(), photos)) - set(choose(GeneratePairs(), old))
    assert added
    assert added.isdisjoint(keys(combinations(old, 2)))


def test_the_choice_does_not_depend_on_the_order_of_import(choose):
    photos = walk("orb", 60)
    backwards = dict(reversed(photos.items()))
    assert choose(GeneratePairs(), photos) == choose(GeneratePairs(), backwards)
