"""Times the CPU matching kernels against OpenCV and faiss, each on one thread."""

import os

# The libraries read these as they load.
os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1", MKL_NUM_THREADS="1")

import argparse
import time
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import cv2
import faiss
import numpy as np
from markdown_report import print_report
from numpy.typing import NDArray

from slackwater.vision.features.methods import (
    MAX_FEATURES,
    MAX_SIFT_SQUARED_NORM,
    ORB_BYTES,
    SIFT_BYTES,
)
from slackwater.vision.matching import cpu
from slackwater.vision.matching.descriptors import Descriptors
from slackwater.vision.matching.neighbours import Neighbours

Bytes = NDArray[np.uint8]


class Contender(NamedTuple):
    name: str
    search: Callable[[], Any]
    distances: Callable[[Any], Any]
    """Turns what `search` gave into (queries, 2) distances. It is not timed."""


def random_descriptors(method: str, count: int, rng: np.random.Generator) -> Bytes:
    if method == "ORB":
        return rng.integers(0, 256, (count, ORB_BYTES), np.uint8)
    histograms = rng.dirichlet(np.full(SIFT_BYTES, 0.5), count)
    return np.sqrt(histograms * MAX_SIFT_SQUARED_NORM).astype(np.uint8)


def peers(queries: Bytes, targets: Bytes) -> list[Contender]:
    """Sets up OpenCV and faiss. Both are made for float SIFT, which is converted untimed."""
    hamming = queries.shape[1] == ORB_BYTES
    own_queries, own_targets = (one if hamming else np.float32(one) for one in (queries, targets))
    matcher = cv2.BFMatcher(cv2.NORM_HAMMING if hamming else cv2.NORM_L2)
    index = faiss.IndexBinaryFlat(8 * ORB_BYTES) if hamming else faiss.IndexFlatL2(SIFT_BYTES)
    index.add(own_targets)

    def opencv_distances(found: Any) -> Any:
        distances = np.array([[match.distance for match in two] for two in found])
        return distances if hamming else distances**2

    opencv = partial(matcher.knnMatch, own_queries, own_targets, k=2)
    return [
        Contender("OpenCV", opencv, opencv_distances),
        Contender("faiss", partial(index.search, own_queries, 2), lambda found: found[0]),
    ]


def kernels(queries: Bytes, targets: Bytes) -> list[Contender]:
    def search(instructions: cpu.InstructionSet) -> Neighbours:
        return cpu.search(
            *(cpu.Layout(Descriptors(one), instructions) for one in (queries, targets))
        )

    def distances(found: Neighbours) -> Any:
        return np.column_stack((found.distance, found.runner_up))

    return [
        Contender(f"Slackwater, {instructions.name}", partial(search, instructions), distances)
        for instructions in cpu.usable_instructions()
    ]


def compare(method: str, features: int, repeats: int) -> list[dict[str, str]]:
    rng = np.random.default_rng(0)
    queries, targets = (random_descriptors(method, features, rng) for _ in range(2))
    contenders = [*peers(queries, targets), *kernels(queries, targets)]

    # The check also warms every cache, numba's among them.
    expected, *others = (np.rint(one.distances(one.search())) for one in contenders)
    for contender, distances in zip(contenders[1:], others, strict=True):
        if not np.array_equal(distances, expected):
            raise SystemExit(f"{method}: {contender.name} and OpenCV find different distances")

    best = {contender.name: float("inf") for contender in contenders}
    for _ in range(repeats):
        for name, search, _distances in contenders:
            start = time.perf_counter()
            search()
            best[name] = min(best[name], time.perf_counter() - start)
    return [
        {
            "descriptor": method,
            "search": name,
            "ms": f"{1000 * seconds:.1f}",
            "times OpenCV's speed": f"{best['OpenCV'] / seconds:.1f}",
            "times faiss's speed": f"{best['faiss'] / seconds:.1f}",
        }
        for name, seconds in best.items()
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--features", type=int, default=8192, help="descriptors in each set")
    parser.add_argument("--repeats", type=int, default=5)
    options = parser.parse_args()
    if not 2 <= options.features <= MAX_FEATURES or options.repeats < 1:
        parser.error(f"give 2 to {MAX_FEATURES} features, and at least one repeat")
    cv2.setNumThreads(1)
    faiss.omp_set_num_threads(1)

    count, repeats = options.features, options.repeats
    print_report(
        [row for method in ("ORB", "SIFT") for row in compare(method, count, repeats)],
        f"The two nearest of {count:,} random descriptors for each of {count:,} others, on one "
        f"thread: the best of {repeats} runs, taken in turns. All distances agree.\n"
        "Slackwater's time includes checking and arranging both sets, and the search in the "
        "other direction that a mutual match needs.",
        ["numba", "opencv-python-headless", "faiss-cpu"],
    )


if __name__ == "__main__":
    main()
