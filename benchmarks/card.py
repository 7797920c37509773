"""Times matching on a GPU: the shader against the CPU and PyTorch, and as a durable task."""

import argparse
import hashlib
import importlib.util
import itertools
import math
import tempfile
import time
from collections.abc import (
    Callable,
    Sequence,
)
from typing import Any

import anyio
import numpy as np
from markdown_report import print_report
from matching_jobs import KINDS, match, seeded_descriptors, submit_inputs
from numpy.typing import NDArray

import slackwater
from slackwater.gpu.adapters import best_adapter, is_hardware
from slackwater.gpu.nearest import NearestSearch
from slackwater.gpu.resident import Rows
from slackwater.vision.matching import cpu
from slackwater.vision.matching.descriptors import Descriptors
from slackwater.vision.matching.neighbours import Neighbours

Pairs = Sequence[tuple[int, int]]
Search = Callable[[Pairs], Any]
"""Takes pairs of set numbers, and returns each query's two smallest distances."""


def cpu_search(sets: Sequence[NDArray[np.uint8]]) -> Search:
    layouts = [cpu.Layout(Descriptors(values)) for values in sets]
    return lambda pairs: [
        _two_distances(cpu.search(layouts[one], layouts[other])) for one, other in pairs
    ]


def shader_search(sets: Sequence[NDArray[np.uint8]]) -> Search:
    search = NearestSearch(best_adapter()).search
    rows = [Rows(str(number), values) for number, values in enumerate(sets)]
    return lambda pairs: [
        _two_distances(Neighbours.from_keys(*keys))
        for keys in search((rows[one], rows[other]) for one, other in pairs)
    ]


def pytorch_search(sets: Sequence[NDArray[np.uint8]]) -> Search:
    import torch

    # Small integers and their sums are exact in float32, and also on tensor cores.
    torch.set_float32_matmul_precision("high")
    device = torch.accelerator.current_accelerator(check_available=True) or "cpu"
    floats = [torch.from_numpy(values).to(device).float() for values in sets]
    norms = [values.square().sum(1) for values in floats]

    def two_nearest(one: int, other: int) -> Any:
        partial = torch.addmm(norms[other], floats[one], floats[other].T, alpha=-2)
        return partial.topk(2, largest=False).values + norms[one][:, None]

    return lambda pairs: torch.stack([two_nearest(*pair) for pair in pairs]).cpu().numpy()


def _two_distances(found: Neighbours) -> NDArray[Any]:
    return np.column_stack((found.distance, found.runner_up))


def kernel_row(name: str, search: Search, pairs: Pairs) -> dict[str, str]:
    """Times one search over all pairs, after a warm-up, and returns its row of the table."""
    search(pairs[:1])
    started = time.perf_counter()
    distances = search(pairs)
    seconds = time.perf_counter() - started
    digest = hashlib.sha256(np.array(distances, np.uint16)).hexdigest()[:8]
    return {"search": name, "pairs per second": f"{len(pairs) / seconds:,.1f}", "digest": digest}


async def durable_row(device: str, photos: int, features: int) -> dict[str, str]:
    """Times the matching task from submission to commit, and returns its row of the table."""
    with tempfile.TemporaryDirectory() as project:
        async with slackwater.open_runtime(project, kinds=KINDS) as runtime:
            inputs = await submit_inputs(runtime, photos, features)
            # Warm up with a different ratio, so that the timed run can reuse no result.
            await match(runtime, inputs, device, 0.5)
            started = time.perf_counter()
            digest = await match(runtime, inputs, device, 0.99)
            rate = math.comb(photos, 2) / (time.perf_counter() - started)
    return {"search": f"durable, {device}", "pairs per second": f"{rate:,.1f}", "digest": digest}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--photos", type=int, default=48)
    parser.add_argument("--features", type=int, default=8192)
    options = parser.parse_args()
    sets = [seeded_descriptors(photo, options.features) for photo in range(options.photos)]
    pairs = list(itertools.combinations(range(options.photos), 2))
    searches = {"one core": cpu_search, "shader": shader_search}
    if importlib.util.find_spec("torch"):
        searches["PyTorch"] = pytorch_search
    rows = [kernel_row(name, prepare(sets), pairs) for name, prepare in searches.items()]
    rows += [
        anyio.run(durable_row, device, options.photos, options.features)
        for device in ("cpu", "gpu")
    ]
    adapter = best_adapter()
    method = (
        f"All pairs of {options.photos} sets of {options.features:,} SIFT descriptors, on "
        f"{adapter.info['device']}{'' if is_hardware(adapter) else ', a software renderer'}. "
        "PyTorch takes a matrix product and its top two, in one direction only. Durable pairs go "
        "through `matcher.run` to their commit. Digests are of the distances, or of the matches."
    )
    print_report(rows, method, ["slackwater", "wgpu"])


if __name__ == "__main__":
    main()
