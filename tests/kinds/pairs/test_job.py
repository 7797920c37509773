from itertools import combinations

import numpy as np
import pytest

from slackwater.kinds.pairs import ranking
from slackwater.kinds.pairs.job import GeneratePairs
from slackwater.kinds.pairs.results import Candidates, pair_key
from tests.kinds.direct import Direct
from tests.kinds.matching.given_features import digest_of, given_stages
from tests.kinds.matching.reference import METHODS, random_descriptors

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
    def choose(job, photos, other_files=None, cores=1):
        direct = Direct(tmp_path)
        stages = given_stages(direct, photos, other_files)
        return direct.run(job, after=stages, cores=cores).only(Candidates).pairs

    return choose


@pytest.mark.parametrize("count", [0, 1, 2, 20])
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
def test_a_large_set_gets_its_strongest_overlaps_from_few_searches(choose, monkeypatch, method):
    searches, search = [], ranking.search
    monkeypatch.setattr(ranking, "search", lambda *sets: searches.append(1) or search(*sets))
    photos = walk(method, 150)
    chosen = set(choose(GeneratePairs(top_k=4, neighbours=0), photos))
    assert within(2, list(photos)) <= chosen <= within(REACH - 1, list(photos))
    assert len(searches) < 20 * len(photos)


def test_neighbours_by_name_are_paired_without_other_evidence(choose):
    names = [f"frame{number}.png" for number in range(40)]
    expected = within(3, names)
    assert expected <= set(choose(GeneratePairs(top_k=1, neighbours=3), unrelated(names)))
    assert not expected <= set(choose(GeneratePairs(top_k=1, neighbours=0), unrelated(names)))


def test_the_choice_depends_on_neither_cores_nor_the_order_of_import(choose):
    photos = walk("orb", 60)
    backwards = dict(reversed(photos.items()))
    assert choose(GeneratePairs(), photos) == choose(GeneratePairs(), backwards, cores=3)
