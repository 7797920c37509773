"""Picks the strongest edges of a scored graph without letting it fall apart."""

import numpy as np
from numpy.typing import NDArray

NO_EDGE = np.iinfo(np.int32).min + 1  # it can still be negated


def strongest_edges(scores: NDArray[np.int32], top_k: int, trees: int) -> NDArray[np.bool_]:
    """Each node's `top_k` edges, and `trees` maximum spanning forests that share no edge.

    A cluster of more than `top_k` similar photos chooses only its own. The forests tie it to the
    rest, several times over in case a link is false. `scores` and the result are (n, n) and
    symmetric. The diagonal is ignored, and ties are settled by index.
    """
    left = scores.copy()
    np.fill_diagonal(left, NO_EDGE)
    chosen = np.zeros(scores.shape, np.bool_)
    for node, row in enumerate(left):
        best = np.argsort(-row, kind="stable")[:top_k]
        chosen[node, best] = row[best] != NO_EDGE
    for _ in range(trees):
        for one, other in _spanning_forest(left):
            chosen[one, other] = True
            left[one, other] = left[other, one] = NO_EDGE
    return chosen | chosen.T


def _spanning_forest(scores: NDArray[np.int32]) -> list[tuple[int, int]]:
    """Prim (1957), on a dense matrix."""
    joined = NO_EDGE - 1
    # For each node that has not joined, its best edge to one that has.
    best = np.full(len(scores), NO_EDGE, np.int32)
    parent = np.zeros(len(scores), np.intp)
    edges = []
    for _ in range(len(scores)):
        node = int(best.argmax())
        if best[node] != NO_EDGE:
            edges.append((int(parent[node]), node))
        best[node] = joined
        better = (scores[node] > best) & (best != joined)
        best[better], parent[better] = scores[node, better], node
    return edges
