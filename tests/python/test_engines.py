"""The engines that need no distance matrix, forced on small tables and chosen on large ones."""

import numpy as np
import pytest
from datasets import CONTINUOUS, SCIPY_METHODS, TIED, assert_same_tree, make
from numpy.testing import assert_allclose, assert_array_equal
from scipy.cluster import hierarchy
from scipy.spatial import distance

import clustrs
from clustrs._clustrs.distance import Metric
from clustrs._clustrs.linkage import Method, linkage

SUMMARISED = [
    *[(method, "euclidean") for method in ["single", "centroid", "median", "ward"]],
    *[("average", metric) for metric in ["sqeuclidean", "cosine", "correlation"]],
    ("weighted", "sqeuclidean"),
    ("single", "cosine"),
]
BY_MEMBERS = [
    *[(method, "euclidean") for method in ["complete", "average", "weighted"]],
    *[(method, "cityblock") for method in ["single", "complete", "average"]],
    *[(method, "chebyshev") for method in ["single", "complete", "weighted"]],
    ("complete", "cosine"),
]
CASES = [
    *[("screen", *case) for case in SUMMARISED + BY_MEMBERS],
    *[("kd-tree", *case) for case in SUMMARISED + BY_MEMBERS],
    *[("passes", *case) for case in [*BY_MEMBERS, ("average", "canberra"), ("single", "canberra")]],
]
each_engine = pytest.mark.parametrize(("engine", "method", "metric"), CASES)


def forced(X, engine, method, metric, as_if_large=True, weights=None, **arguments):
    """As if large, an engine cannot hand its job to the stored distances."""
    rule = Method(method, engine=engine, as_if_large=as_if_large)
    return linkage(np.ascontiguousarray(X), Metric(metric, **arguments), rule, weights)


def assert_merges_closest_pairs(Z, X, method, metric):
    """Replays the merges on the full matrix, whichever way their ties went."""
    n = len(X)
    D = np.full((2 * n - 1, 2 * n - 1), np.inf)
    D[:n, :n] = distance.squareform(distance.pdist(X, metric)) + np.diag([np.inf] * n)
    sizes = np.r_[np.ones(n), Z[:, 3]]
    for new, (x, y, height, size) in enumerate(Z, n):
        x, y = int(x), int(y)
        a, b, c, nx, ny = D[x], D[y], D[x, y], sizes[x], sizes[y]
        assert size == nx + ny
        assert_allclose([height, c], D.min(), rtol=1e-9, atol=1e-14)
        D[new] = D[:, new] = {
            "single": np.minimum(a, b),
            "complete": np.maximum(a, b),
            "average": (nx * a + ny * b) / size,
            "weighted": (a + b) / 2,
            "centroid": np.sqrt(abs((nx * a**2 + ny * b**2) / size - nx * ny * (c / size) ** 2)),
            "median": np.sqrt(abs((a**2 + b**2) / 2 - c**2 / 4)),
            "ward": np.sqrt(
                abs((sizes + nx) * a**2 + (sizes + ny) * b**2 - sizes * c**2) / (sizes + size)
            ),
        }[method]
        D[[x, y]] = D[:, [x, y]] = np.inf


@each_engine
def test_gives_scipys_tree_without_ties(engine, method, metric, simd_level):
    for seed, (rows, columns) in enumerate([(2, 3), (17, 3), (65, 16), (300, 4), (700, 7)]):
        for kind in CONTINUOUS:
            X = make(kind, rows, columns if engine == "kd-tree" else 5 * columns, seed)
            expected = hierarchy.linkage(X, method, metric)
            if metric != "chebyshev":
                assert_same_tree(forced(X, engine, method, metric), expected, 1e-14)
            assert_same_tree(forced(X, engine, method, metric, False), expected, 1e-14)


@each_engine
def test_keeps_scipys_ties(engine, method, metric):
    for kind in TIED:
        for seed, rows in enumerate([12, 40, 250]):
            X = make(kind, rows, seed=seed)
            X = X[np.ptp(X, axis=1) > 0]
            expected = hierarchy.linkage(X, method, metric)
            assert_same_tree(forced(X, engine, method, metric, False), expected, 1e-14)


@each_engine
def test_merges_closest_pairs_when_too_large_for_scipys_ties(engine, method, metric):
    for kind in ["grid", "integers", "duplicates", "rounded"]:
        X = make(kind, 100, 3)
        X = X[np.ptp(X, axis=1) > 0]
        assert_merges_closest_pairs(forced(X, engine, method, metric), X, method, metric)


@pytest.mark.parametrize("engine", ["kd-tree", "screen", "passes"])
@pytest.mark.parametrize("metric", ["chebyshev", "hamming", "sqeuclidean"])
def test_rounding_never_changes_the_nesting_of_weighted_linkage(engine, metric):
    for seed in range(40):
        X = np.random.default_rng(seed).integers(0, 4, (120, 5 + seed % 11)) / 10
        assert_merges_closest_pairs(forced(X, engine, "weighted", metric), X, "weighted", metric)


@pytest.mark.parametrize("metric", ["cosine", "correlation"])
@pytest.mark.parametrize("method", ["single", "complete", "average", "weighted"])
def test_wide_rows_of_few_values_that_are_nearly_parallel(method, metric):
    for seed, reach in enumerate([1e-5, 1e-3, 1e-2, 1, 1e-4]):
        rng, rows, columns = np.random.default_rng(seed), 60, 4000
        X = np.tile((rng.random(columns) < 0.3) + 0.1, (rows, 1))
        X[np.arange(rows), rng.integers(columns, size=rows)] += rng.uniform(0, reach, rows)
        X *= rng.uniform(0.5, 2, (rows, 1))
        expected = hierarchy.linkage(X, method, metric)
        assert_same_tree(forced(X, "screen", method, metric, False), expected, 1e-14)


def hard_tables(columns):
    X = make("noise", 400, columns)
    yield X + 1e9
    yield X * 1e6 + 1e15
    yield X + 1e11 * (np.arange(400) % 2)[:, None]
    yield np.vstack([X, X[:1] * 1e18])
    yield X * np.logspace(-6, 6, columns)
    yield np.vstack([X, X + 1e-9 * X[::-1]])
    yield X.astype(np.float32)
    yield X * np.logspace(0, 12, 400)[:, None]


@pytest.mark.parametrize(
    ("method", "metric"),
    [
        *[(method, "euclidean") for method in SCIPY_METHODS],
        *[(method, "cityblock") for method in ["single", "complete", "average"]],
        *[(method, "chebyshev") for method in ["single", "average"]],
    ],
)
@pytest.mark.parametrize(("engine", "columns"), [("screen", 40), ("kd-tree", 3)])
def test_bounds_never_change_an_answer(engine, columns, method, metric, simd_level):
    for X in hard_tables(columns):
        expected = hierarchy.linkage(X, method, metric)
        assert_same_tree(forced(X, engine, method, metric, False), expected)
        # A tie that is broken another way changes later heights under these.
        heights = expected[:, 2]
        if method in ["single", "centroid", "median", "ward"] or not has_ties(X, metric):
            actual = forced(X, engine, method, metric)
            assert_allclose(np.sort(actual[:, 2]), np.sort(heights), rtol=1e-9)


def has_ties(X, metric):
    nearest = np.sort(distance.cdist(X, X, metric), axis=1)[:, 1:8]
    return np.any(nearest[:, 1:] == nearest[:, :-1])


def growing_clusters():
    """Tables in which one cluster takes a point at a time, so that lists prove few merges."""
    noise = make("noise", 500, 200)
    directions = noise / np.linalg.norm(noise, axis=1, keepdims=True)
    yield directions * np.r_[0, np.linspace(1, 2, 499)][:, None]
    yield noise * np.geomspace(1, 1e4, 500)[:, None]
    yield np.outer(1.02 ** np.arange(500), noise[0, :20])


@pytest.mark.parametrize("engine", ["screen", "passes"])
@pytest.mark.parametrize("method", ["complete", "average", "weighted"])
def test_a_cluster_that_grows_a_point_at_a_time(engine, method):
    for X in growing_clusters():
        for metric in ["euclidean", "cityblock"]:
            assert_same_tree(
                forced(X, engine, method, metric), hierarchy.linkage(X, method, metric)
            )


@pytest.mark.parametrize("method", ["single", "complete", "average"])
def test_passes_where_all_distances_tie(method):
    for engine in ["screen", "passes"]:
        Z = forced(np.eye(150), engine, method, "cityblock")
        assert_allclose(Z[:, 2], 2, rtol=1e-12)


@pytest.mark.parametrize(("engine", "columns"), [("screen", 21), ("kd-tree", 4)])
@pytest.mark.parametrize(
    "metric", ["euclidean", "sqeuclidean", "cityblock", "chebyshev", "seuclidean"]
)
def test_metrics_that_stretch_the_columns(engine, columns, metric):
    weights = np.r_[0, np.geomspace(1e-3, 1e3, columns - 1)]
    arguments = {} if metric == "seuclidean" else {"w": weights}
    mixture = make("mixture", 300, columns) / np.sqrt(weights + 1e-3)
    for X in [mixture, mixture + 1e9, np.vstack([mixture, mixture + 1e-9 * mixture[::-1]])]:
        distances = distance.pdist(X, metric, **arguments)
        for method in SCIPY_METHODS:
            expected = hierarchy.linkage(distances, method)
            assert_same_tree(forced(X, engine, method, metric, False, **arguments), expected)
            if X is mixture and metric != "chebyshev":
                assert_same_tree(forced(X, engine, method, metric, **arguments), expected)


@pytest.mark.parametrize("scale", [1e160, 1e-170, 1e-310])
@pytest.mark.parametrize("engine", ["screen", "kd-tree"])
def test_huge_and_tiny(engine, scale):
    X = make("noise", 60, 3) * scale
    for method in ["single", "ward", "centroid"]:
        expected = forced(X, "stored", method, "euclidean")
        assert_same_tree(forced(X, engine, method, "euclidean"), expected)
    both = np.vstack([make("noise", 9, 3) * 1e-170, [[1e160, 0, 0]]])
    expected = forced(both, "stored", "ward", "euclidean")
    assert_same_tree(forced(both, engine, "ward", "euclidean"), expected)


@pytest.mark.parametrize("metric", ["sqeuclidean", "correlation", "spearman"])
@pytest.mark.parametrize("method", ["within", "ward.D", "average"])
def test_rules_on_squared_distances(method, metric, simd_level):
    for kind in CONTINUOUS:
        X = make(kind, 300, 40)
        expected = clustrs.linkage(clustrs.pdist(X, metric), method)
        actual = forced(X, "screen", method, metric, as_if_large=metric != "spearman")
        assert_same_tree(actual, expected, 1e-14)


@pytest.mark.parametrize(
    ("engine", "method", "metric"),
    [*CASES, ("screen", "within", "sqeuclidean"), ("stored", "ward", "euclidean")],
)
def test_a_weight_stands_for_equal_rows(engine, method, metric):
    X = make("mixture", 90, 4)
    weights = np.random.default_rng(0).integers(1, 5, len(X))
    actual = forced(X, engine, method, metric, weights=weights * 1.0)
    if method == "within":
        assert_same_tree(actual, forced(X, "stored", method, metric, weights=weights * 1.0))
    else:
        expected = hierarchy.linkage(np.repeat(X, weights, axis=0), method, metric)
        assert_allclose(actual[:, 2], expected[1 - len(X) :, 2], rtol=1e-9, atol=1e-14)


@each_engine
def test_same_bits_on_any_number_of_threads(engine, method, metric):
    X = make("mixture", 2500, 3 if engine == "kd-tree" else 90).round(1)
    trees = []
    for threads in [1, 2, 7]:
        with clustrs.options(threads=threads):
            trees.append(forced(X, engine, method, metric))
    assert_array_equal(trees[0], trees[1])
    assert_array_equal(trees[0], trees[2])


@pytest.mark.parametrize("method", ["single", "average", "ward", "centroid"])
def test_undefined_rows_are_named_in_a_large_table(method):
    X = make("noise", 21_000, 3)
    X[20_500] = 0
    with pytest.raises(ValueError, match="row 20500 is all zeros"):
        linkage(X, Metric("cosine"), Method(method))


@pytest.mark.parametrize("metric", ["euclidean", "chebyshev", "seuclidean", "hamming", "jaccard"])
@pytest.mark.parametrize("distinct", [1, 2, 40, 700])
def test_single_linkage_of_many_equal_rows_is_scipys(metric, distinct):
    rng = np.random.default_rng(distinct)
    columns = 30 if metric in ("hamming", "jaccard") else 2
    X = (rng.integers(-3, 20, (distinct, columns)).clip(0) / 10)[rng.integers(distinct, size=3100)]
    if metric == "seuclidean":
        X[0] = 5
    assert_same_tree(clustrs.linkage(X, "single", metric), hierarchy.linkage(X, "single", metric))
