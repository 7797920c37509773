import itertools

import numpy as np
import pytest
import wgpu
from hypothesis import given, settings
from hypothesis import strategies as st

from slackwater.errors import MachineError
from slackwater.gpu import nearest
from slackwater.gpu.nearest import NearestSearch
from slackwater.gpu.resident import Rows
from slackwater.vision.features.methods import MAX_FEATURES
from slackwater.vision.matching.neighbours import Neighbours
from tests.gpu.availability import adapter_or_skip
from tests.vision.matching.reference import METHODS, assert_exact, extremes, tied_descriptors

NAMES = map(str, itertools.count())


@pytest.fixture(scope="module")
def gpu():
    return NearestSearch(adapter_or_skip())


def named(sets):
    return [Rows(next(NAMES), values) for values in sets]


def assert_all_exact(gpu, pairs):
    for (queries, targets), keys in zip(pairs, gpu.search(pairs), strict=True):
        assert_exact(Neighbours.from_keys(*keys), queries.values, targets.values)


def calls_of(monkeypatch, owner, method):
    calls, original = [], getattr(owner, method)
    monkeypatch.setattr(owner, method, lambda *given: calls.append(given) or original(*given))
    return calls


counts = st.sampled_from([0, 1, 2, 63, 64, 65, 127, 128, 129]) | st.integers(0, 300)
pair_shapes = st.tuples(st.sampled_from(METHODS), st.tuples(counts, counts), st.integers(0, 999))


@settings(max_examples=25)
@given(st.lists(pair_shapes, max_size=5))
def test_a_batch_of_any_sizes_and_metrics_is_exact_with_its_ties(gpu, shapes):
    assert_all_exact(gpu, [named(tied_descriptors(*shape)) for shape in shapes])


@pytest.mark.parametrize("method", METHODS)
def test_the_greatest_distances_and_indices_are_exact(gpu, method):
    far = extremes(method)
    many = np.repeat(far[:2], [MAX_FEATURES - 1, 1], axis=0)
    assert_all_exact(gpu, [named(sets) for sets in ((far, many), (many, far), (far[:1], far[1:2]))])


def test_pairs_share_a_submission_and_each_set_is_sent_once(gpu, monkeypatch):
    pairs = list(itertools.combinations(named(tied_descriptors("sift", [50] * 5, 0)), 2))
    submissions = calls_of(monkeypatch, gpu, "_submit")
    uploads = calls_of(monkeypatch, gpu._device.queue, "write_buffer")
    assert_all_exact(gpu, pairs)
    assert_all_exact(gpu, pairs)
    assert (len(submissions), len(uploads)) == (2, 5)


@pytest.mark.parametrize(("limit", "value"), [("MAX_COMPARISONS", 3 * 50 * 50), ("MAX_PAIRS", 3)])
def test_a_submission_stays_within_its_limits(gpu, monkeypatch, limit, value):
    monkeypatch.setattr(nearest, limit, value)
    submissions = calls_of(monkeypatch, gpu, "_submit")
    assert_all_exact(gpu, [named(tied_descriptors("orb", [50, 50], seed)) for seed in range(7)])
    assert [len(pairs) for (pairs,) in submissions] == [3, 3, 1]


def test_sets_that_outgrow_the_devices_cache_are_sent_again():
    small = NearestSearch(adapter_or_skip(), resident_bytes=5 * 40 * 128)
    sets = named(tied_descriptors("sift", range(32, 40), 1))
    assert_all_exact(small, list(itertools.permutations(sets, 2)))


def test_a_fault_of_the_device_is_the_machines_error(gpu, monkeypatch):
    def out_of_memory(**_):
        raise wgpu.GPUOutOfMemoryError("no memory left")

    monkeypatch.setattr(gpu._device, "create_buffer_with_data", out_of_memory)
    with pytest.raises(MachineError, match=r"use the CPU.*no memory left"):
        list(gpu.search([named(tied_descriptors("orb", [5, 5], 0))]))


def test_the_next_submission_runs_while_one_is_read_and_may_be_abandoned(gpu, monkeypatch):
    monkeypatch.setattr(nearest, "MAX_PAIRS", 1)
    pairs = [named(tied_descriptors("sift", [90, 70], seed)) for seed in range(6)]
    submissions = calls_of(monkeypatch, gpu, "_submit")
    found = gpu.search(pairs)
    for taken in range(3):
        next(found)
        assert len(submissions) == taken + nearest.MAX_IN_FLIGHT
    found.close()
    assert_all_exact(gpu, pairs)
