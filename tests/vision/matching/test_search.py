import pytest

from slackwater.vision.matching import search
from slackwater.vision.matching.descriptors import Descriptors
from slackwater.vision.matching.search import CpuSearcher, GpuSearcher, Searchable, SearchableCache
from slackwater.vision.matching.slices import finish
from tests.gpu.availability import adapter_or_skip
from tests.vision.matching.reference import METHODS, assert_exact, tied_descriptors


def searchables(sets):
    return [Searchable(Descriptors(values), str(index)) for index, values in enumerate(sets)]


@pytest.mark.parametrize("method", METHODS)
def test_the_cpu_backend_is_exact_whole_and_in_slices(method):
    sets = tied_descriptors(method, (300, 77), 0)
    pair = searchables(sets)
    assert_exact(CpuSearcher().search(*pair), *sets)
    assert_exact(finish(CpuSearcher().search_in_slices(*pair)), *sets)


@pytest.mark.parametrize("method", METHODS)
def test_the_gpu_backend_is_exact_whole_and_in_slices(method):
    adapter_or_skip()
    sets = tied_descriptors(method, (300, 77), 0)
    backend, pair = GpuSearcher(), searchables(sets)
    (found,) = backend.search_all([pair])
    assert_exact(found, *sets)
    assert_exact(finish(backend.search_in_slices(*pair)), *sets)


@pytest.mark.parametrize(
    ("bound", "value"), [("MAX_CACHED_FEATURES", 25), ("MAX_CACHED_PHOTOS", 2)]
)
def test_the_cache_drops_the_least_recently_used_photo(monkeypatch, bound, value):
    monkeypatch.setattr(search, bound, value)
    a, b, c = searchables(tied_descriptors("orb", (10, 10, 10), 0))
    cache = SearchableCache()
    cache.add("a", a)
    cache.add("b", b)
    assert cache.get("a") is a
    cache.add("c", c)
    assert [cache.get(key) for key in "abc"] == [a, None, c]
