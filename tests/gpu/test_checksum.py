import numpy as np
import pytest

from slackwater.errors import MachineError
from slackwater.gpu.nearest import NearestSearch
from tests.gpu.availability import adapter_or_skip
from tests.gpu.faults import FAULTS, edit_read_backs
from tests.gpu.test_nearest import assert_all_exact, named
from tests.vision.matching.reference import METHODS, random_descriptors

each_method = pytest.mark.parametrize("method", METHODS)


@pytest.fixture
def gpu():
    return NearestSearch(adapter_or_skip())


def pair_of(method, seed, counts=(200, 150)):
    rng = np.random.default_rng(seed)
    return named(random_descriptors(method, count, rng) for count in counts)


def assert_refused(gpu, pairs):
    with pytest.raises(MachineError, match=r"use the CPU.*fails its checksum"):
        next(gpu.search(pairs))


@each_method
@pytest.mark.parametrize("fault", FAULTS)
def test_dropped_work_is_a_failure_of_the_device(gpu, monkeypatch, method, fault):
    FAULTS[fault](monkeypatch)
    assert_refused(gpu, [pair_of(method, seed) for seed in range(2)])


@each_method
def test_an_earlier_result_in_the_read_back_buffer_is_refused(gpu, monkeypatch, method):
    earlier, results = pair_of(method, 0, (150, 150)), []
    edit_read_backs(monkeypatch, lambda words: results.append(words) or results[0])
    assert_all_exact(gpu, [earlier])
    assert_refused(gpu, [pair_of(method, 1, (150, 150))])
    assert_refused(gpu, [earlier[::-1]])


def test_a_flipped_bit_in_any_word_of_the_result_is_refused(gpu, monkeypatch):
    pair = pair_of("orb", 0, (20, 9))
    flips = list(np.diag(np.uint32(1) << np.arange(2 * 20 + 9 + 1, dtype=np.uint32) % 32))
    edit_read_backs(monkeypatch, lambda words: words ^ flips.pop())
    while flips:
        assert_refused(gpu, [pair])


@each_method
@pytest.mark.parametrize("side", [0, 1])
def test_resident_rows_that_change_on_the_device_are_noticed_and_sent_again(gpu, method, side):
    pair = pair_of(method, 0)
    assert_all_exact(gpu, [pair])
    (placement,), rows = gpu._resident.ensure_resident([pair[side]]), pair[side]
    last_word = placement.first_row * rows.row_bytes + rows.values.nbytes - 4
    gpu._device.queue.write_buffer(gpu._resident.buffer, last_word, rows.values[-1, -4:] ^ 1)
    assert_refused(gpu, [pair])
    assert_all_exact(gpu, [pair])


def test_a_dropped_upload_is_not_hidden_by_the_rows_that_lay_there_before(monkeypatch):
    gpu = NearestSearch(adapter_or_skip(), resident_bytes=(200 + 150) * 128)
    assert_all_exact(gpu, [pair_of("sift", 0)])
    FAULTS["upload of rows"](monkeypatch)
    assert_refused(gpu, [pair_of("sift", 1)])
