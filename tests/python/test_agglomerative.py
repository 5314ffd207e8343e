import numpy as np
import pandas as pd
import pytest
import scipy.cluster.hierarchy as sch
from sklearn import cluster
from sklearn.datasets import load_iris
from sklearn.metrics import pairwise_distances
from sklearn.neighbors import kneighbors_graph
from sklearn.utils.estimator_checks import check_estimator

import clustrs
from clustrs.sklearn import AgglomerativeClustering

RNG = np.random.default_rng(0)
TABLES = {
    "continuous": RNG.normal(size=(90, 4)),
    "grid": RNG.integers(1, 6, size=(90, 3)),
    "iris": load_iris().data,
    "float32": RNG.random((90, 4), dtype="f4"),
}
X = TABLES["continuous"]


def assert_fits_alike(table, **params):
    ours = AgglomerativeClustering(**params).fit(table)
    theirs = cluster.AgglomerativeClustering(**params).fit(table)
    assert set(vars(ours)) - {"linkage_matrix_", "linkage_params", "_fitted_rows"} == set(
        vars(theirs)
    )
    np.testing.assert_array_equal(ours.labels_, theirs.labels_, strict=True)
    for name in ("n_clusters_", "n_leaves_", "n_connected_components_", "n_features_in_"):
        assert getattr(ours, name) == getattr(theirs, name)
    arrange = np.sort if params["linkage"] == "single" else np.asarray
    np.testing.assert_array_equal(arrange(ours.children_), arrange(theirs.children_), strict=True)
    if hasattr(theirs, "distances_"):
        np.testing.assert_allclose(ours.distances_, theirs.distances_, 1e-9, 1e-14)
    return ours


@pytest.mark.parametrize("linkage", ["ward", "single"])
def test_scikit_learns_checks_pass(linkage):
    results = check_estimator(AgglomerativeClustering(linkage=linkage), on_skip=None)
    assert sum(result["status"] == "passed" for result in results) > 30


@pytest.mark.parametrize("kind", TABLES)
@pytest.mark.parametrize(
    ("linkage", "metric"),
    [("ward", "euclidean"), ("ward", "l2")]
    + [
        (linkage, metric)
        for linkage in ("single", "complete", "average")
        for metric in ("euclidean", "l1", "manhattan", "chebyshev", "cosine", "hamming")
    ],
)
def test_labels_equal_scikit_learns(kind, linkage, metric):
    table, params = TABLES[kind], {"linkage": linkage, "metric": metric}
    for count in (1, 2, 7, 40, len(table)):
        assert_fits_alike(table, n_clusters=count, compute_distances=count == 7, **params)
    for threshold in (0, 0.33, 1.234, 1e9):
        assert_fits_alike(table, n_clusters=None, distance_threshold=threshold, **params)


@pytest.mark.parametrize("linkage", ["single", "average"])
def test_precomputed_and_callable_metrics(linkage):
    assert_fits_alike(pairwise_distances(X), n_clusters=6, linkage=linkage, metric="precomputed")
    assert_fits_alike(X, n_clusters=6, linkage=linkage, metric=pairwise_distances)
    assert_fits_alike(-X @ X.T, n_clusters=6, linkage=linkage, metric="precomputed")


def test_haversine_makes_scikit_learns_groups():
    params = {"n_clusters": 5, "linkage": "single", "metric": "haversine"}
    ours, theirs = AgglomerativeClustering(**params), cluster.AgglomerativeClustering(**params)
    assert sch.is_isomorphic(ours.fit_predict(X[:, :2] / 3), theirs.fit_predict(X[:, :2] / 3))


def test_a_threshold_excludes_its_own_height():
    model = assert_fits_alike(
        [[0], [1], [3], [7]], n_clusters=None, distance_threshold=2, linkage="single"
    )
    assert model.n_clusters_ == 3


@pytest.mark.parametrize("linkage", ["ward", "single", "average"])
def test_connectivity(linkage):
    params = {"n_clusters": 4, "linkage": linkage, "connectivity": kneighbors_graph(X, 8)}
    model = assert_fits_alike(X, **params)
    assert sch.is_valid_linkage(model.linkage_matrix_)
    np.testing.assert_array_equal(model.linkage_matrix_[:, :2], model.children_)
    if linkage != "single":
        assert_fits_alike(X, compute_full_tree=False, **params)
        assert not hasattr(model.set_params(compute_full_tree=False).fit(X), "linkage_matrix_")


@pytest.mark.parametrize(
    ("linkage", "metric", "params"),
    [
        ("weighted", "spearman", {}),
        ("centroid", "euclidean", {}),
        ("within", "power", {"p": 3, "r": 2}),
        ("flexible", "pearson", {"beta": -0.5}),
    ],
)
def test_our_own_linkages_and_metrics(linkage, metric, params):
    model = AgglomerativeClustering(9, linkage=linkage, metric=metric, linkage_params=params).fit(X)
    expected = clustrs.linkage(X, linkage, metric, **params)
    np.testing.assert_array_equal(model.linkage_matrix_, expected)
    assert sorted(sch.leaders(expected, model.labels_.astype("i4"))[1]) == list(range(9))


def test_a_threshold_on_inversions_keeps_only_subtrees_wholly_below():
    tree = sch.linkage(X, "centroid")
    assert not sch.is_monotonic(tree)
    for threshold in tree[:, 2] + 1e-7:
        model = AgglomerativeClustering(None, linkage="centroid", distance_threshold=threshold)
        labels, expected = model.fit_predict(X), sch.fcluster(tree, threshold, "distance")
        assert len(set(zip(labels, expected, strict=True))) == expected.max() == model.n_clusters_
        assert set(labels) == set(range(model.n_clusters_))


def test_the_tree_is_cached_and_column_names_are_kept(tmp_path):
    frame = pd.DataFrame(X, columns=list("abcd"))
    model = AgglomerativeClustering(memory=str(tmp_path)).fit(frame)
    assert list(model.feature_names_in_) == list("abcd")
    assert model.set_params(n_clusters=5).fit_predict(frame).max() == 4
    assert len(list(tmp_path.rglob("output.pkl"))) == 1


@pytest.mark.parametrize(
    ("params", "table", "message"),
    [
        (
            {"linkage": "average", "metric": "precomputed"},
            [[0, 1, 4], [9, 0, 3], [1, 1, 0]],
            "row 0",
        ),
        ({"linkage": "average", "metric": "cosine"}, [[1, 2], [0, 0], [3, 1]], "row 1"),
        ({}, [[1, 2], [3, np.nan]], "row 1, column 1"),
        ({"metric": "cityblock"}, X, "Ward can only"),
        ({"linkage": "nonsense"}, X, "nonsense"),
        ({"linkage": "average", "metric": "nonsense"}, X, "nonsense"),
        ({"n_clusters": 91}, X, "more clusters than samples"),
        ({"n_clusters": 0}, X, "n_clusters"),
        ({"distance_threshold": 1}, X, "Exactly one"),
        ({}, X[:1], "minimum of 2"),
    ],
)
def test_bad_input_is_named(params, table, message):
    with pytest.raises(ValueError, match=message):
        AgglomerativeClustering(**params).fit(table)


@pytest.mark.parametrize(
    ("linkage", "metric", "params"),
    [("ward", "l2", {}), ("single", "l1", {}), ("flexible", "minkowski", {"beta": -0.5, "p": 3})],
)
def test_predict_places_new_rows_by_the_linkage(linkage, metric, params):
    table, new = X[:60].copy(), X[60:]
    model = AgglomerativeClustering(4, linkage=linkage, metric=metric, linkage_params=params)
    labels = model.fit_predict(table)
    table[:] = 0
    distances = pairwise_distances(new, X[:60], "minkowski", p={"l1": 1, "l2": 2}.get(metric, 3))
    sizes, means = np.bincount(labels), pd.DataFrame(X[:60]).groupby(labels).mean()
    heights = {
        "single": pd.DataFrame(distances.T).groupby(labels).min().T,
        "flexible": pd.DataFrame(distances.T).groupby(labels).mean().T,
        "ward": pairwise_distances(new, means) ** 2 * sizes / (sizes + 1),
    }
    np.testing.assert_array_equal(model.predict(new), np.argmin(heights[linkage], axis=1))


def test_predict_needs_rows_and_a_metric_of_ours():
    assert not hasattr(AgglomerativeClustering(metric="precomputed"), "predict")
