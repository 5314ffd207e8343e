"""Where the right answer comes from the definition, because SciPy's is wrong or missing."""

import copy
import itertools
import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import scipy.cluster.hierarchy as scipy_hierarchy
from test_hierarchy_against_scipy import TAKING_A_TREE, Z, changed

import clustrs
from clustrs import hierarchy as sch


def chain(leaves):
    rows = np.arange(leaves - 1.0)
    return np.c_[rows + 1, np.r_[0, leaves + rows[:-1]], rows + 1, rows + 2]


def length(order, square):
    return square[order[:-1], order[1:]].sum()


@pytest.mark.parametrize("name", TAKING_A_TREE)
@pytest.mark.parametrize(
    ("tree", "reason"),
    [
        (changed(Z, (0, 2), np.nan), "merge 0 has a height of NaN"),
        (changed(Z, (0, 1), 0.5), "merge 0 joins 0.5"),
        (changed(Z, (2, 0), np.nan), "merge 2 joins NaN"),
        (np.array([[0, 7, 1, 2.0]]), "cluster 7 before it is formed"),
    ],
)
def test_broken_trees_that_scipy_accepts_are_refused(name, tree, reason):
    with pytest.raises(ValueError, match=reason):
        getattr(sch, name)(tree, *TAKING_A_TREE[name])


def test_wrong_counts_are_recomputed():
    tree = [[0, 1, 1, 2], [2, 3, 2, 1], [4, 5, 3, 2.0]]
    assert sch.cophenet(tree).tolist() == [1, 3, 3, 3, 3, 2]
    assert sch.leaves_list(tree).tolist() == [0, 1, 2, 3]
    assert sch.dendrogram(tree, 2, "lastp", no_plot=True)["ivl"] == ["(2)", "(2)"]


def test_negative_heights_can_be_cut_and_walked():
    tree = sch.linkage([-1.0, 2, 3])
    assert sch.fcluster(tree, 0, "distance").tolist() == [1, 1, 2]
    assert sch.fcluster(tree, 0.5, R=sch.inconsistent(tree)).tolist() == [1, 1, 2]
    assert sch.cut_tree(tree, 2).ravel().tolist() == [0, 0, 1]
    assert sch.to_tree(tree).right.dist == -1


@pytest.mark.parametrize("name", ["leaves_list", "cophenet", "inconsistent", "cut_tree"])
def test_any_layout_or_dtype_of_tree_gives_the_same(name):
    unaligned = np.frombuffer(b"x" + Z.tobytes(), offset=1).reshape(Z.shape)
    strided = np.repeat(Z, 2, axis=1)[:, ::2]
    converted = [Z.astype(dtype) for dtype in (">f8", "f4", "u1")]
    for tree in (np.asfortranarray(Z), Z.tolist(), pd.DataFrame(Z), unaligned, strided, *converted):
        np.testing.assert_array_equal(getattr(sch, name)(tree), getattr(sch, name)(Z), strict=True)


def test_an_inversion_is_cut_by_its_merges_or_by_its_highest_point():
    tree = sch.linkage([[0, 0], [10, 0], [5, 9.0]], "centroid")
    assert sch.cut_tree(tree, 2).ravel().tolist() == [0, 0, 1]
    assert sch.cut_tree(tree, height=9.5).ravel().tolist() == [0, 1, 2]
    assert sch.fcluster(tree, 9.5, "distance").max() == 3
    assert sch.fcluster(tree, 2, "maxclust").max() == 1


@pytest.mark.parametrize("method", ["centroid", "median"])
def test_cut_tree_finds_every_count_despite_inversions(method):
    rng = np.random.default_rng(0)
    for _ in range(40):
        cuts = sch.cut_tree(sch.linkage(rng.random((20, 5)), method))
        assert [len(set(labels)) for labels in cuts.T] == list(range(20, 0, -1))


def test_ties_give_fewer_clusters_in_fcluster_but_not_in_cut_tree():
    tree = sch.linkage(np.arange(6.0)[:, None])
    assert sch.fcluster(tree, 3, "maxclust").max() == 1
    assert sch.cut_tree(tree, 3).max() == 2
    tree = sch.linkage([[3.0], [1], [2], [3], [2]], "average")
    assert sch.cut_tree(tree, 4).ravel().tolist() == [0, 1, 2, 3, 2]


def test_a_cut_at_a_height_includes_it_in_fcluster_but_not_in_cut_tree():
    assert sch.fcluster(Z, 2, "distance").tolist() == [1, 1, 1, 2]
    assert sch.cut_tree(Z, height=2).ravel().tolist() == [0, 0, 1, 2]


def test_singletons_may_come_in_any_column():
    assert sch.cut_tree(Z, [2, 4]).T.tolist() == [[0, 0, 0, 1], [0, 1, 2, 3]]


@pytest.mark.parametrize("count", [0, -1, np.nan])
def test_impossible_cuts_are_refused(count):
    with pytest.raises(ValueError, match="at least 1"):
        sch.fcluster(Z, count, "maxclust")
    with pytest.raises(ValueError, match="from 1 to 4"):
        sch.cut_tree(Z, [2, count])


def test_other_impossible_arguments_are_refused():
    with pytest.raises(ValueError, match="from 1 to 4, not 5"):
        sch.cut_tree(Z, 5)
    with pytest.raises(ValueError, match="NaN"):
        sch.fcluster(Z, np.nan, "distance")
    with pytest.raises(ValueError, match="NaN"):
        sch.cut_tree(Z, height=np.nan)
    with pytest.raises(ValueError, match="one value for each row"):
        sch.fcluster(Z, 1, "monocrit", monocrit=[1.0])
    with pytest.raises(ValueError, match="has 2 rows, but Z has 3"):
        sch.fcluster(Z, 1, R=np.ones((2, 4)))
    with pytest.raises(ValueError, match="5 observations, but the tree has 4"):
        sch.optimal_leaf_ordering(Z, np.ones(10))
    with pytest.raises(ValueError, match="between row 1 and row 3 is inf"):
        sch.optimal_leaf_ordering(Z, [1, 1, 1, 1, np.inf, 1])


def test_leaders_takes_any_integer_labels():
    nodes, labels = sch.leaders(Z, [-1, -1, 0, 7])
    assert dict(zip(labels.tolist(), nodes.tolist(), strict=True)) == {-1: 4, 0: 2, 7: 3}


@pytest.mark.parametrize("scale", [2.0**600, 2.0**-600])
def test_statistics_hold_for_huge_and_tiny_heights(scale):
    tree, distances = Z * [1, 1, scale, 1], np.array([1.0, 3, 7, 2, 6, 4])
    np.testing.assert_array_equal(
        sch.inconsistent(tree), sch.inconsistent(Z) * [scale, scale, 1, 1]
    )
    assert sch.cophenet(tree, distances * scale)[0] == sch.cophenet(Z, distances)[0]


def test_the_correlation_with_constant_distances_is_undefined():
    assert np.isnan(sch.cophenet(Z, np.full(6, 0.1))[0])


def test_a_square_matrix_orders_leaves_as_distances_only_when_declared():
    distances = np.array([1.0, 3, 7, 2, 6, 4])
    square, expected = clustrs.squareform(distances), sch.optimal_leaf_ordering(Z, distances)
    np.testing.assert_array_equal(sch.optimal_leaf_ordering(Z, square, "precomputed"), expected)
    with pytest.warns(sch.ClusterWarning, match="precomputed") as caught:
        sch.optimal_leaf_ordering(Z, square)
    assert caught[0].filename == __file__


def test_the_order_that_scipy_misses():
    tree = sch.linkage([9.0, 5, 7, 6, 10, 4], "complete", optimal_ordering=True)
    assert sch.leaves_list(tree).tolist() in ([1, 2, 3, 0], [0, 3, 2, 1])


@pytest.mark.parametrize("dtype", ["f8", "f4"])
def test_the_order_is_the_shortest_of_all(dtype):
    def orders(node):
        if node.is_leaf():
            return [[node.id]]
        both = itertools.product(orders(node.left), orders(node.right))
        return [order for left, right in both for order in (left + right, right + left)]

    rng = np.random.default_rng(0)
    for method in ["single", "complete", "average", "ward"] * 25:
        distances = rng.random(28).astype(dtype)
        tree, square = sch.linkage(distances, method), clustrs.squareform(distances.astype("f8"))
        order = sch.leaves_list(sch.optimal_leaf_ordering(tree, distances))
        shortest = min(length(order, square) for order in orders(sch.to_tree(tree)))
        assert length(order, square) == pytest.approx(shortest, rel=1e-14)


@pytest.mark.parametrize("scale", [1.0, 1e305, 1e-300])
def test_shuffled_points_on_a_line_come_out_sorted(simd_level, scale):
    points = np.random.default_rng(0).random(900)
    distances = clustrs.pdist(points[:, None], "cityblock")
    tree = sch.optimal_leaf_ordering(sch.linkage(distances, "ward"), distances * scale)
    assert len(set(np.sign(np.diff(points[sch.leaves_list(tree)])))) == 1


def test_the_order_is_the_same_for_any_threads():
    distances = clustrs.pdist(np.random.default_rng(0).normal(size=(1200, 4)).round(1))
    tree, ordered = sch.linkage(distances, "complete"), []
    for threads in (1, 5):
        with clustrs.options(threads=threads):
            ordered.append(sch.optimal_leaf_ordering(tree, distances))
    np.testing.assert_array_equal(*ordered)


@pytest.mark.parametrize(
    ("table", "method"),
    [(np.zeros((1500, 2)), "ward"), (np.arange(1500.0)[:, None] ** 2, "single")],
)
def test_deep_trees_are_laid_out_and_pickled(table, method):
    tree = sch.linkage(table, method)
    order = scipy_hierarchy.leaves_list(tree).tolist()
    assert sch.dendrogram(tree, no_plot=True)["leaves"] == order
    assert pickle.loads(pickle.dumps(sch.to_tree(tree))).pre_order() == order
    assert copy.deepcopy(sch.to_tree(tree)).pre_order() == order


def test_pickled_nodes_keep_their_identity_and_attributes():
    root, nodes = sch.to_tree(chain(30_000), rd=True)
    nodes[5].name = "five"
    pickled = pickle.dumps((root, nodes))
    root, nodes = pickle.loads(pickled)
    assert len(pickled) < 200 * len(nodes)
    assert root is nodes[-1]
    assert all(node.right is nodes[node.id - 1] for node in nodes[30_001:])
    assert nodes[5].name == "five"


def test_a_chain_of_a_million_leaves():
    leaves = 1_000_000
    tree = chain(leaves)
    np.testing.assert_array_equal(sch.leaves_list(tree), np.arange(leaves)[::-1])
    assert len(sch.leaders(tree, sch.fcluster(tree, 1000, "maxclust"))[0]) == 1000
    assert sch.cut_tree(tree, 7).max() == 6
    assert sch.inconsistent(tree, 3)[-1].tolist()[2] == 3
    assert sch.dendrogram(tree, 2, "lastp", no_plot=True)["ivl"] == ["999999", "(999999)"]
    with pytest.raises(MemoryError, match="GiB"):
        sch.cophenet(tree)
    with pytest.raises(MemoryError, match="only for the cuts that you need"):
        sch.cut_tree(tree)


def test_dendrogram_options_that_fail_in_scipy():
    assert sch.dendrogram(Z, no_plot=True, get_leaves=False)["leaves"] is None
    labels = pd.Series(list("abcd"), index=[7, 8, 9, 10])
    assert sch.dendrogram(Z, no_plot=True, labels=labels)["ivl"] == list("dcab")


def test_trees_need_no_optional_package():
    script = """
import sys
sys.modules.update(scipy=None, matplotlib=None, sklearn=None, pandas=None)
from clustrs.hierarchy import *
Z = linkage([[0.0], [1], [3]], optimal_ordering=True)
assert dendrogram(Z, no_plot=True)["leaves"] == [2, 1, 0]
assert fcluster(Z, 2, "maxclust").tolist() == [1, 1, 2]
dendrogram(Z)
"""
    outcome = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert outcome.stderr.endswith("install the extra clustrs[plot]\n")
