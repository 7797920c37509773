"""The strongest edges of a scored graph.

Scores and results are (n, n) and symmetric. The diagonal is ignored. Ties go to the edge with the
lower node indices, so inserting a node anywhere leaves the ranking of the other edges unchanged.
"""

import numpy as np
from numpy.typing import NDArray

NO_EDGE = np.iinfo(np.int32).min + 1  # one above the minimum, so that it can be negated
_NO_RANK = np.iinfo(np.int64).min + 1


def best_edges(scores: NDArray[np.int32], count: int) -> NDArray[np.bool_]:
    """Marks the `count` highest-scoring edges of each node."""
    chosen = np.zeros(scores.shape, np.bool_)
    for node, row in enumerate(scores):
        others = np.flatnonzero(row != NO_EDGE)
        others = others[others != node]
        chosen[node, others[np.argsort(-row[others], kind="stable")[:count]]] = True
    return chosen | chosen.T


def spanning_forests(scores: NDArray[np.int32], count: int) -> NDArray[np.bool_]:
    """Marks the edges of `count` maximum spanning forests that share no edge.

    The best edges of a cluster of similar photos all stay within it. The forests connect the
    cluster to the other photos, several times over in case an edge is false.
    """
    remaining = scores.copy()
    for _ in range(count):
        for one, other in _spanning_forest(remaining):
            remaining[one, other] = remaining[other, one] = NO_EDGE
    chosen: NDArray[np.bool_] = remaining != scores
    return chosen


def _spanning_forest(scores: NDArray[np.int32]) -> list[tuple[int, int]]:
    """The edges of a maximum spanning forest, by Prim's algorithm (1957) on a dense matrix."""
    joined = _NO_RANK - 1
    # For each node that has not joined, its best edge to one that has.
    best = np.full(len(scores), _NO_RANK, np.int64)
    parent = np.zeros(len(scores), np.intp)
    edges = []
    for _ in range(len(scores)):
        node = int(best.argmax())
        if best[node] != _NO_RANK:
            edges.append((int(parent[node]), node))
        best[node] = joined
        ranks = _ranks(scores[node], node)
        better = (ranks > best) & (best != joined)
        best[better], parent[better] = ranks[better], node
    return edges


def _ranks(scores: NDArray[np.int32], node: int) -> NDArray[np.int64]:
    """Ranks one node's edges by score. Ties are broken, so that no two edges have one rank."""
    count = len(scores)
    others = np.arange(count)
    ties = np.minimum(others, node) * count + np.maximum(others, node)
    return np.where(scores == NO_EDGE, _NO_RANK, scores.astype(np.int64) * count**2 - ties)
