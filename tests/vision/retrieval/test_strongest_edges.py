import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse.csgraph import connected_components, minimum_spanning_tree

from slackwater.vision.retrieval.strongest_edges import NO_EDGE, best_edges, spanning_forests


def strongest_edges(scores, top_k, trees):
    return best_edges(scores, top_k) | spanning_forests(scores, trees)


@st.composite
def graphs(draw):
    rng = np.random.default_rng(draw(st.integers(0, 999)))
    shape = (draw(st.integers(1, 20)),) * 2
    present = np.triu(rng.random(shape) < draw(st.sampled_from([0.1, 0.4, 1])), 1)
    scores = np.triu(rng.integers(-9, 10, shape), 1)
    return np.where(present | present.T, scores + scores.T, NO_EDGE).astype(np.int32)


@given(graphs())
def test_one_forest_has_the_greatest_weight_that_any_has(scores):
    costs = np.where(scores == NO_EDGE, 0, 10 - scores.astype(int))
    chosen = strongest_edges(scores, top_k=0, trees=1)
    assert costs[np.triu(chosen)].sum() == minimum_spanning_tree(costs).sum()


@given(graphs(), st.integers(1, 5), st.integers(1, 3))
def test_every_node_keeps_its_best_edges_and_no_component_splits(scores, top_k, trees):
    present = scores != NO_EDGE
    chosen = strongest_edges(scores, top_k, trees)
    assert np.array_equal(chosen, chosen.T)
    assert not (chosen & ~present).any()
    assert connected_components(chosen)[0] == connected_components(present)[0]
    for row, kept, there in zip(scores, chosen, present, strict=True):
        assert sorted(row[kept])[-top_k:] == sorted(row[there])[-top_k:]


def test_two_tight_clusters_are_linked_once_by_each_tree():
    cluster = np.arange(16) // 8
    scores = np.where(cluster[:, None] == cluster, 100, 1).astype(np.int32)
    chosen = strongest_edges(scores, top_k=3, trees=3)
    assert chosen[:8, 8:].sum() >= 3
    assert not strongest_edges(scores, top_k=3, trees=0)[:8, 8:].any()
    assert not chosen.diagonal().any()


@given(graphs(), st.integers(0, 4), st.integers(0, 3), st.integers(0, 999))
def test_new_nodes_bring_in_no_edge_between_old_ones(scores, top_k, trees, seed):
    tied = np.where(scores == NO_EDGE, NO_EDGE, scores // 8).astype(np.int32)
    old = np.ix_(*[np.random.default_rng(seed).random(len(tied)) < 0.8] * 2)
    before, after = strongest_edges(tied[old], top_k, trees), strongest_edges(tied, top_k, trees)
    assert not (after[old] & ~before).any()
