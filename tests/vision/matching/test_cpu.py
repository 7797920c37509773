import os
import platform
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from slackwater.vision.features.methods import MAX_FEATURES
from slackwater.vision.matching import cpu
from slackwater.vision.matching.descriptors import Descriptors
from tests.gpu.availability import REPOSITORY
from tests.vision.matching.reference import (
    METHODS,
    assert_exact,
    extremes,
    random_descriptors,
    tied_descriptors,
)

# This set tests tiles of AVX-512's width on processors that lack it.
WIDE = cpu.InstructionSet("portable, wide", cpu.AVX512.register_bytes)

each_method = pytest.mark.parametrize("method", METHODS)
each_path = pytest.mark.parametrize(
    "path", [*cpu.usable_instructions(), WIDE], ids=lambda path: path.name
)
on_x86 = pytest.mark.skipif(platform.machine() not in ("x86_64", "AMD64"), reason="needs x86")
counts = st.sampled_from([0, 1, 2, 3, 31, 33, 64, 127, 128, 129, 256, 257]) | st.integers(0, 600)


def search(queries, targets, path=None):
    return cpu.search(*(cpu.Layout(Descriptors(one), path) for one in (queries, targets)))


def run_for_target(code, cache, name, features):
    settings = {"CPU_NAME": name, "CPU_FEATURES": features, "CACHE_DIR": str(cache)}
    environment = os.environ | {f"NUMBA_{key}": value for key, value in settings.items()}
    command = [sys.executable, "-c", code]
    return subprocess.check_output(command, env=environment, cwd=REPOSITORY, text=True)


@each_path
@each_method
@settings(max_examples=40)
@given(counts=st.tuples(counts, counts), seed=st.integers(0, 999))
def test_sets_of_any_size_are_searched_exactly_with_their_ties(path, method, counts, seed):
    queries, targets = tied_descriptors(method, counts, seed)
    assert_exact(search(queries, targets, path), queries, targets)


@each_path
@each_method
def test_the_greatest_distances_and_indices_do_not_wrap(path, method):
    far = extremes(method)
    many = np.repeat(far[:2], [MAX_FEATURES - 1, 1], axis=0)
    for queries, targets in ((far, many), (many, far)):
        assert_exact(search(queries, targets, path), queries, targets)
    greatest = {"orb": 256, "sift": 65534}[method]
    assert search(far[:1], far[1:2], path).distance.tolist() == [greatest]


@each_method
def test_blocks_of_queries_add_up_to_the_whole_search(method):
    rng = np.random.default_rng(0)
    queries, targets = (random_descriptors(method, count, rng) for count in (300, 201))
    whole = search(queries, targets)
    head, tail = search(queries[:77], targets), search(queries[77:], targets)
    assert np.array_equal(np.r_[head.nearest, tail.nearest], whole.nearest)
    assert np.array_equal(np.minimum(head.backward, tail.backward + 77), whole.backward)


@pytest.mark.parametrize(
    ("features", "expected"),
    [
        ("+avx,+avx2,+avx512f,+avx512bw", [cpu.AVX512, cpu.AVX2, cpu.PORTABLE]),
        ("+avx,+avx2,+avx512f,-avx512bw", [cpu.AVX2, cpu.PORTABLE]),
        ("+avx2,+avx512bw,-avx512f", [cpu.AVX2, cpu.PORTABLE]),
        ("+avx,-avx2", [cpu.PORTABLE]),
        ("+neon,+dotprod", [cpu.PORTABLE]),
        ("", [cpu.PORTABLE]),
    ],
)
def test_only_instructions_that_the_target_has_are_used(features, expected):
    assert cpu.instructions_for(features.split(",")) == expected


def test_a_generic_target_gets_the_portable_code_and_the_same_integers(tmp_path):
    code = """
from slackwater.vision.matching import cpu
from slackwater.vision.matching.descriptors import Descriptors
from tests.vision.matching.reference import METHODS, assert_exact, tied_descriptors

for method in METHODS:
    sets = tied_descriptors(method, (150, 75), 0)
    assert_exact(cpu.search(*(cpu.Layout(Descriptors(one)) for one in sets)), *sets)
print(*(one.name for one in cpu.usable_instructions()))
"""
    assert run_for_target(code, tmp_path, "generic", "").split() == ["portable"]
    assert len(list(tmp_path.rglob("*.nbc"))) == len(METHODS), "each variant has a cache file"


@on_x86
def test_the_avx512_code_compiles_to_whole_registers_on_any_x86(tmp_path):
    code = """
import numba, numpy as np
from slackwater.vision.matching import cpu, cpu_kernel
from slackwater.vision.matching.slices import finish
from slackwater.vision.matching.descriptors import Descriptors

for width in (32, 128):
    layout = cpu.Layout(Descriptors(np.zeros((1, width), np.uint8)))
    arrays = *finish(layout.as_queries()), *finish(layout.as_targets())
    arrays += np.empty((1, 1, 1), "u2"), np.empty(1, "u4")
    kernel = cpu_kernel.sweep_kernel(layout.instructions.register_bytes, True, width == 32, 64)
    kernel.compile((numba.types.StarArgTuple([numba.typeof(array) for array in arrays]),))
    print(*kernel.inspect_asm().values())
"""
    assembly = run_for_target(code, tmp_path, "skylake-avx512", "+avx512bw").splitlines()
    for instruction in ("vpshufb", "vpmaddubsw"):
        uses = [line for line in assembly if instruction in line]
        assert uses
        assert all("zmm" in line for line in uses)
