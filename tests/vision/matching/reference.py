"""Seeded descriptors, and the slow, plain search that every backend must equal."""

import numpy as np

from slackwater.vision.features.methods import MAX_SIFT_SQUARED_NORM
from slackwater.vision.matching.neighbours import NO_DISTANCE, NO_NEIGHBOUR

METHODS = ["orb", "sift"]


def random_descriptors(method, count, rng):
    if method == "orb":
        return rng.integers(0, 256, (count, 32), np.uint8)
    values = rng.random((count, 128)) ** rng.uniform(1, 30, (count, 1))
    values *= MAX_SIFT_SQUARED_NORM**0.5 / np.linalg.norm(values, axis=1, keepdims=True)
    return values.clip(max=127).astype(np.uint8)


def extremes(method):
    """Descriptors whose distances and dot products are the least and the greatest possible."""
    if method == "orb":
        return np.repeat(np.array([[0], [255], [0x0F], [0xF0]], np.uint8), 32, axis=1)
    values = np.zeros((3, 128), np.uint8)
    values[0, :5] = values[1, -5:] = [127, 127, 22, 5, 0]
    return values


def tied_descriptors(method, counts, seed):
    """Sets that draw on one small pool, so that most nearest neighbours are tied."""
    rng = np.random.default_rng(seed)
    pool = np.vstack((extremes(method), random_descriptors(method, rng.integers(1, 200), rng)))
    return [pool[rng.integers(0, len(pool), count)] for count in counts]


def distances(queries, targets):
    if queries.shape[1] == 32:
        queries, targets = np.unpackbits(queries, axis=1), np.unpackbits(targets, axis=1)
    a, b = queries.astype(float), targets.astype(float)
    return ((a * a).sum(axis=1)[:, None] + (b * b).sum(axis=1) - 2 * a @ b.T).astype(np.int64)


def assert_exact(found, queries, targets):
    table = distances(queries, targets)
    padded = np.pad(table, ((0, 0), (0, 2)), constant_values=NO_DISTANCE)
    nearest = table.argmin(axis=1) if len(targets) else np.full(len(queries), 0xFFFF)
    ordered = np.sort(padded, axis=1)
    keys = table << 16 | np.arange(len(queries))[:, None]
    for actual, expected in (
        (found.nearest, nearest.astype(np.uint16)),
        (found.distance, ordered[:, 0].astype(np.uint16)),
        (found.runner_up, ordered[:, 1].astype(np.uint16)),
        (found.backward, keys.min(axis=0, initial=NO_NEIGHBOUR).astype(np.uint32)),
    ):
        np.testing.assert_array_equal(actual, expected, strict=True)
