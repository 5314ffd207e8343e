"""Pairwise-complete distances, against their definition, pandas and R."""

import itertools

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from scipy.spatial import distance

import clustrs

BINARY = ["jaccard", "dice", "rogerstanimoto", "russellrao", "sokalsneath", "yule", "hamming"]
NUMERIC = [
    *[(name, {}) for name in ["euclidean", "sqeuclidean", "cityblock", "chebyshev", "canberra"]],
    *[(name, {}) for name in ["braycurtis", "cosine", "correlation", "hamming"]],
    ("minkowski", {"p": 3}),
    ("minkowski", {"p": 1.5}),
]
ROOTS = {"euclidean": 2, "sqeuclidean": 1, "cityblock": 1, "canberra": 1}


def with_gaps(table, share=0.15, seed=1):
    return np.where(np.random.default_rng(seed).random(table.shape) < share, np.nan, table)


def by_definition(table, metric, w=None, **arguments):
    weights = np.ones(table.shape[1]) if w is None else w
    root = ROOTS.get(metric, arguments.get("p", np.inf))
    distances = []
    for u, v in itertools.combinations(table, 2):
        shared = ~np.isnan(u + v)
        if w is not None:
            arguments["w"] = w[shared]
        plain = distance.pdist([u[shared], v[shared]], metric, **arguments)[0]
        distances.append(plain * (weights.sum() / weights[shared].sum()) ** (1 / root))
    return distances


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(("metric", "arguments"), NUMERIC + [(name, None) for name in BINARY])
def test_every_metric_is_itself_on_the_shared_columns(metric, arguments, weighted):
    rng = np.random.default_rng(0)
    table = rng.normal(1, size=(37, 70)).round(1)
    table = with_gaps(table if arguments is not None else table > 1)
    arguments = (arguments or {}) | ({"w": rng.integers(4, size=70) / 2} if weighted else {})
    expected = by_definition(table, metric, **arguments)
    assert_allclose(clustrs.dist(table, metric, **arguments).condensed, expected, rtol=1e-12)


def test_jensenshannon_and_seuclidean():
    table = with_gaps(np.random.default_rng(0).random((12, 20)))
    expected = by_definition(table, "jensenshannon")
    assert_allclose(clustrs.dist(table, "jensenshannon").condensed, expected, rtol=1e-12)
    expected = by_definition(table / np.nanstd(table, axis=0, ddof=1), "euclidean")
    assert_allclose(clustrs.dist(table, "seuclidean").condensed, expected, rtol=1e-12)


@pytest.mark.parametrize("shape", [(2, 30), (9, 300), (41, 65), (300, 24)])
@pytest.mark.parametrize("metric", ["pearson", "spearman"])
@pytest.mark.parametrize("decimals", [0, 9])
def test_correlations_equal_pandas(shape, metric, decimals):
    table = with_gaps(np.random.default_rng(0).normal(0, 2, shape).round(decimals))
    expected = 1 - pd.DataFrame(table.T).corr(metric).to_numpy()
    assert_allclose(clustrs.dist(table, metric).square(), expected, atol=1e-13)


@pytest.mark.parametrize("shape", [(35, 17), (5, 700), (10, 1100)])
@pytest.mark.parametrize("decimals", [0, 9])
def test_kendall_is_tau_b(shape, decimals):
    table = with_gaps(np.random.default_rng(0).normal(0, 2, shape).round(decimals))
    pairs = ((u, v, ~np.isnan(u + v)) for u, v in itertools.combinations(table, 2))
    expected = [1 - stats.kendalltau(u[shared], v[shared]).statistic for u, v, shared in pairs]
    assert_allclose(clustrs.dist(table, "kendall").condensed, expected, atol=1e-14)


@pytest.mark.parametrize("metric", ["euclidean", "canberra", "pearson", "spearman", "kendall"])
def test_the_same_bits_everywhere(metric, simd_level):
    table = with_gaps(np.random.default_rng(0).normal(size=(270, 33)))
    with clustrs.options(threads=3):
        threaded = clustrs.dist(table, metric).condensed
    clustrs._clustrs.runtime.set_simd(clustrs._clustrs.runtime.simd_levels()[0])
    with clustrs.options(threads=1):
        assert_array_equal(clustrs.dist(table, metric).condensed, threaded)


def test_complete_pairs_are_untouched_by_other_rows_gaps():
    table = np.random.default_rng(0).normal(size=(20, 9))
    gapped = np.vstack([table, with_gaps(table[:1], 0.5)])
    assert_array_equal(clustrs.dist(gapped).square()[:20, :20], clustrs.dist(table).square())


def test_an_outlier_in_the_other_rows_gap_costs_no_digits():
    table = np.array([[1e17, 1, 2, 4], [np.nan, 1, 2, 4], [np.nan, 1e9 + 4, 1e9 + 3, 1e9 + 1]])
    assert_allclose(clustrs.dist(table, "pearson").condensed, [0, 2, 2], atol=1e-14)


@pytest.mark.parametrize("scale", [1e160, 1e-170])
@pytest.mark.parametrize(("metric", "power"), [("euclidean", 1), ("pearson", 0), ("cosine", 0)])
def test_huge_and_tiny_values(scale, metric, power):
    table = with_gaps(np.random.default_rng(0).normal(size=(6, 12)))
    expected = clustrs.dist(table, metric).condensed * scale**power
    assert_allclose(clustrs.dist(table * scale, metric).condensed, expected, rtol=1e-12)


@pytest.mark.parametrize(
    "call", [clustrs.dist, lambda *a, **k: clustrs.hclust(a[0], "average", *a[1:], **k)]
)
@pytest.mark.parametrize(
    ("rows", "metric", "message"),
    [
        ([[1, None, 1], [None, 2, None]], "euclidean", "row 'b' and row 'c'.* no values in common"),
        ([[1, None, 1], [None, 2, None]], "chebyshev", "row 'b' and row 'c'.* no values in common"),
        ([[1, None, 1], [None, 2, None]], "jaccard", "row 'b' and row 'c'.* no values in common"),
        ([[1, 2, None], [None, 2, 1]], "pearson", "row 'b' and row 'c'.* only one value in common"),
        ([[1, 2, None], [None, 2, 1]], "spearman", "row 'b' and row 'c'.* only one value"),
        ([[1, 2, None], [None, 2, 1]], "kendall", "row 'b' and row 'c'.* only one value"),
        ([[0.1, 0.1, 5], [1, 2, None]], "pearson", "row 'b' and row 'c'.* constant over"),
        ([[1, 2, None], [0.1, 0.1, None]], "pearson", "row 'c' is constant"),
        ([[1, 2, None], [0.1, 0.1, None]], "spearman", "row 'c' is constant"),
        ([[1, 2, 4], [0.1, 0.1, 0.1]], "pearson", "row 'c' is constant"),
        ([[1, 2, None], [0, None, 0]], "cosine", "row 'c' is all zeros"),
        ([[0, 0, 0], [0, 0, 0]], "braycurtis", "row 'b' and row 'c'.* all zeros"),
        ([[1, 2, 5], [None, None, None]], "euclidean", "row 'c' has no values"),
        ([[1, 2, None], [1, np.inf, 3]], "euclidean", "row 'c', column 'y' is inf"),
        ([[1, 2, 5], [1, 3, None]], "seuclidean", "column 'x' .*variance"),
        ([[1, 2, 5], [1, 3, None]], "mahalanobis", "row 'c', column 'z' is NaN"),
        ([[1, 0, 1], [1, 0, None]], "dice", "row 'a', column 'y' is 5"),
    ],
)
def test_undefined_distances_name_the_cause(call, rows, metric, message):
    frame = pd.DataFrame([[1, 5, 3], *rows], list("abc"), list("xyz"), float)
    with pytest.raises(ValueError, match=message):
        call(frame, metric)


def test_missing_cells_can_be_refused():
    frame = pd.DataFrame([[1, 2, 3], [1, 2, None]], list("ab"), list("xyz"))
    with pytest.raises(ValueError, match="column 'z', row 'b' of the table is missing"):
        clustrs.hclust(frame, of="columns", missing="error")


def test_a_missing_or_masked_cell_is_not_swallowed():
    masked = np.ma.array([[0, 999.0], [1, 2]], mask=[[0, 1], [0, 0]])
    assert_allclose(clustrs.dist(masked).condensed, [2**0.5])
    assert_array_equal(clustrs.dist([[0, np.nan], [1, 2], [5, 5]], "maximum").condensed, [1, 5, 4])
