import numpy as np
import pytest
from datasets import CONTINUOUS, SCIPY_METHODS, TIED, assert_same_tree, make
from numpy.testing import assert_allclose, assert_array_equal
from scipy.cluster import hierarchy
from scipy.spatial import distance

import clustrs
from clustrs import linkage

ALL_METHODS = [*SCIPY_METHODS, "within", "flexible", "ward.D"]
GEOMETRIC = ["centroid", "median", "ward"]
SQUARE = np.array([[0, 1, 4.0], [1, 0, 3], [4, 3, 0]])


def test_complete_linkage_of_the_four_patients():
    patients = [[11, 10, 1], [13, 13, 3], [2, 4, 10], [1, 3, 9]]
    assert linkage(patients, "complete", "manhattan")[:, 2].tolist() == [3, 7, 28]


@pytest.mark.parametrize("method", SCIPY_METHODS)
@pytest.mark.parametrize("kind", CONTINUOUS + TIED)
def test_gives_scipys_tree(kind, method, simd_level):
    for seed, rows in enumerate([9, 17, 64, 200, 600]):
        X = make(kind, rows, seed=seed)
        condensed = distance.pdist(X)
        expected = hierarchy.linkage(condensed, method)
        assert_array_equal(linkage(condensed, method), expected)
        assert_same_tree(linkage(X, method), expected)


@pytest.mark.parametrize("method", SCIPY_METHODS)
@pytest.mark.parametrize("kind", ["mixture", "integers"])
def test_gives_scipys_tree_on_several_threads(kind, method):
    X = make(kind, 3200)
    condensed = distance.pdist(X)
    expected = hierarchy.linkage(condensed, method)
    for threads in [1, 3]:
        with clustrs.options(threads=threads):
            assert_array_equal(linkage(condensed, method), expected)
            assert_same_tree(linkage(X, method), expected)


@pytest.mark.parametrize("method", SCIPY_METHODS[:4])
@pytest.mark.parametrize(
    "metric", ["sqeuclidean", "cityblock", "cosine", "correlation", "hamming", "jaccard", "se"]
)
def test_other_metrics_on_tied_data(metric, method):
    for X in [make("binary"), make("integers", columns=12) - 1, make("iris")]:
        assert_same_tree(linkage(X, method, metric), hierarchy.linkage(X, method, metric), 1e-14)


@pytest.mark.parametrize("method", SCIPY_METHODS)
def test_golub_by_gene_and_by_sample(method, shared):
    golub = shared("data/golub.csv")
    for X in [golub, golub.T]:
        for metric in ["euclidean"] if method in GEOMETRIC else ["euclidean", "correlation"]:
            condensed = distance.pdist(np.ascontiguousarray(X), metric)
            expected = hierarchy.linkage(condensed, method)
            assert_array_equal(linkage(condensed, method), expected)
            assert_same_tree(linkage(X, method, metric), expected, 1e-14)


@pytest.mark.parametrize("method", SCIPY_METHODS)
def test_long_chains(method):
    for line in [np.arange(700.0) ** 2, np.arange(700.0, 0, -1) ** 2, np.zeros(700)]:
        condensed = distance.pdist(line[:, None])
        assert_array_equal(linkage(condensed, method), hierarchy.linkage(condensed, method))


def test_float32_distances_are_widened_exactly():
    condensed = clustrs.pdist(make("noise"), dtype="float32")
    for method in SCIPY_METHODS:
        assert_array_equal(linkage(condensed, method), hierarchy.linkage(condensed, method))


def test_rs_names():
    condensed = distance.pdist(make("noise"))
    assert_array_equal(linkage(condensed, "mcquitty"), linkage(condensed, "weighted"))
    assert_array_equal(linkage(condensed, "ward.D2"), linkage(condensed, "ward"))
    expected = hierarchy.linkage(np.sqrt(condensed), "ward")
    expected[:, 2] **= 2
    assert_same_tree(linkage(condensed, "ward.D"), expected)


def test_within_groups_is_not_fooled_by_mutual_neighbours():
    expected = [[2, 3, 1, 2], [1, 4, 14 / 3, 3], [0, 5, 7, 4]]
    assert_allclose(linkage([[0], [5], [11], [12]], "within", "cityblock"), expected)


def test_flexible_with_beta_zero_is_weighted():
    X = make("noise")
    assert_same_tree(linkage(X, "flexible", beta=0), hierarchy.linkage(X, "weighted"))
    with pytest.raises(ValueError, match="beta"):
        linkage(X, "flexible", beta=1)
    with pytest.raises(TypeError, match="beta"):
        linkage(X, "average", beta=0)


def test_metric_arguments_and_functions():
    X = make("noise", 40)
    expected = hierarchy.linkage(distance.pdist(X, "minkowski", p=3, w=np.arange(5)), "average")
    assert_same_tree(linkage(X, "average", "minkowski", p=3, w=np.arange(5)), expected)
    assert_same_tree(linkage(X, "average", distance.minkowski, p=3, w=np.arange(5)), expected)


@pytest.mark.parametrize(
    ("X", "metric", "message"),
    [
        ([[1, 2, 4], [4, 2, 1], [2, 2, 2]], "correlation", "row 2 is constant.*drop"),
        (np.repeat([[0.1], [0.7], [0.2]], 3, axis=1), "correlation", "row 0 is constant"),
        ([[1, 2, 4], [3, 3, 3]], "kendall", "row 1 is constant"),
        ([[0, 0], [1, 2]], "cosine", "row 0 is all zeros"),
        ([[1, 5], [2, 5], [4, 5]], "seuclidean", "column 1 is constant"),
        ([[1, 5], [2, 5], [4, 5]], "mahalanobis", "column 1 .*singular"),
        (np.zeros((2, 3), bool), "dice", "row 0 and row 1 .*all zeros"),
        (np.zeros((2, 3), bool), "braycurtis", "all zeros"),
        ([[1, 2], [1, -1], [1, 1]], "jensenshannon", "row 1 .*negative"),
        ([[1, 2, 0], [1, 3, 0]], "dice", "row 0, column 1 is 2.*0 and 1"),
        ([[1, 2, np.nan], [np.nan, 2, 1], [2, 2, 2]], "euclidean", "row 0, column 2 is NaN"),
        ([[0, np.nan], [1, 2], [5, 5]], "chebyshev", "row 0, column 1 is NaN"),
        (np.ma.array([[0, 999.0], [1, 2]], mask=[[0, 1], [0, 0]]), "euclidean", "row 0, column 1"),
        ([1, np.inf, np.inf], "euclidean", "row 0 and row 2 is inf"),
        ([1, 2, np.nan], "euclidean", "row 1 and row 2 is NaN"),
        ([1.0, 5, 6, 9], "euclidean", r"x\[:, None\]"),
        (np.zeros((0, 2)), "euclidean", "two observations"),
        (np.zeros((1, 2)), "euclidean", "two observations"),
        ([], "euclidean", "two observations"),
        (np.zeros((3, 0)), "euclidean", "0 columns"),
        (np.zeros((2, 2, 2)), "euclidean", "shape"),
        ([[0, 1, 4], [9, 0, 3], [1, 1, 0.0]], "precomputed", "row 0 and row 1 .*symmetric"),
        (np.ones((3, 2)), "precomputed", "square"),
        ([["a", "b"], ["c", "d"]], "euclidean", "real numbers"),
    ],
)
def test_bad_input_names_its_cause(X, metric, message):
    with pytest.raises(ValueError, match=message):
        linkage(X, "average", metric)


def test_complex_input_is_refused():
    for call in [linkage, clustrs.pdist]:
        with pytest.raises(TypeError, match="real"):
            call(np.array([[1j], [0], [3]]))


@pytest.mark.parametrize("method", SCIPY_METHODS)
def test_negative_distances(method):
    assert_array_equal(linkage([-1e-16, 2, 3], method), hierarchy.linkage([-1e-16, 2, 3], method))
    if method in GEOMETRIC:
        with pytest.raises(ValueError, match=r"row 0 and row 1 is -1.*negative"):
            linkage([-1.0, 2, 3], method)
    else:
        Z = linkage([-1.0, 2, 3], method)
        assert_array_equal(Z, hierarchy.linkage([-1.0, 2, 3], method))
        assert clustrs.fcluster(Z, 2, "maxclust").tolist() == [1, 1, 2]


@pytest.mark.parametrize("method", ALL_METHODS)
@pytest.mark.parametrize("scale", [1e160, 1e-170, 1e305])
def test_huge_and_tiny(scale, method):
    X = make("noise", 60, 2)
    expected = linkage(X, method) * [1, 1, scale, 1]
    assert_same_tree(linkage(X * scale, method), expected)
    assert_same_tree(linkage(distance.pdist(X) * scale, method), expected)


def test_huge_and_tiny_together():
    Z = linkage([[0], [5e-170], [15e-170], [1e160]], "ward")
    assert_allclose(Z[:, 2], [5e-170, 25e-170 / 3**0.5, 1.5**0.5 * 1e160], rtol=1e-14)


@pytest.mark.parametrize("method", ["ward", "flexible"])
def test_heights_beyond_float64_are_refused(method):
    with pytest.raises(ValueError, match="beyond the range"):
        linkage(np.repeat([[0], [1.7e308]], 9, axis=0), method)


def test_a_square_matrix_is_observations_unless_declared():
    assert linkage(SQUARE, "average", "precomputed")[:, 2].tolist() == [1, 3.5]
    for square in [SQUARE, SQUARE + 1e-7 * np.eye(3)]:
        with pytest.warns(hierarchy.ClusterWarning, match="metric='precomputed'"):
            assert_allclose(linkage(square, "average")[:, 2], [1.732, 5.598], atol=1e-3)


def test_geometric_methods_need_euclidean_distance():
    for method in GEOMETRIC:
        with pytest.raises(ValueError, match="needs the euclidean metric"):
            linkage(make("noise", 9), method, "cityblock")
    with pytest.raises(ValueError, match=r"Ward.*unknown"):
        linkage(make("noise", 9), "Ward")


def test_any_layout_gives_the_same_bits(tmp_path):
    X = np.arange(12.0).reshape(4, 3) ** 2
    X.tofile(tmp_path / "table")
    layouts = [
        np.asfortranarray(X),
        np.repeat(X, 2, 1)[:, ::2],
        np.frombuffer(b"x" + X.tobytes(), offset=1).reshape(4, 3),
        np.memmap(tmp_path / "table", float, "r", shape=(4, 3)),
        X.tolist(),
        *(X.astype(dtype) for dtype in [">f8", ">f4", "f4", "f2", "g", "i1", "u8", object]),
    ]
    for layout in layouts:
        assert_array_equal(linkage(layout, "ward"), linkage(X, "ward"))
        assert_array_equal(clustrs.pdist(layout, "correlation"), clustrs.pdist(X, "correlation"))
        assert_array_equal(layout, X)


@pytest.mark.parametrize("method", SCIPY_METHODS)
def test_a_height_of_zero_has_no_sign(method, simd_level):
    zeros = np.random.default_rng(0).choice([0.0, -0.0], 40 * 39 // 2)
    assert not np.signbit(linkage(zeros, method)).any()
