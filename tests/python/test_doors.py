"""Each kind of hard table, through every function that takes one."""

from functools import partial
from inspect import signature

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial import distance as scipy_distance

import clustrs
import clustrs.dask
import clustrs.plot
from clustrs import hierarchy, vq
from clustrs.sklearn import AgglomerativeClustering, KMeans

TABLE = np.array([[0.0, 1, 3], [1, 2, 2], [2, 0, 3], [200, 90, 7], [203, 91, 9], [201, 94, 2]])
GROUPS = np.array([0, 0, 0, 1, 1, 1])


def heatmap_heights(X, **options):
    picture = clustrs.plot.heatmap(X, col_tree=False, **options)
    plt.close(picture.figure)
    return picture.row_tree.heights


def together(labels):
    return np.equal.outer(np.asarray(labels), np.asarray(labels))


def agglomerated(X, **options):
    return AgglomerativeClustering(linkage="average", compute_distances=True, **options).fit(X)


# Each gives lengths, which grow with the table and ignore its offset.
LENGTHS = {
    "pdist": clustrs.pdist,
    "cdist": lambda X: clustrs.cdist(X, X),
    "linkage": lambda X, **options: clustrs.linkage(X, "average", **options)[:, 2],
    "ward": lambda X: hierarchy.ward(X)[:, 2],
    "vq": lambda X: vq.vq(X, X[:1])[1],
    "dist": lambda X, **options: clustrs.dist(X, **options).condensed,
    "hclust": lambda X, **options: clustrs.hclust(X, "centroid", **options).heights,
    "assign": lambda X, **options: clustrs.assign(X, X, GROUPS, **options).distances,
    "bootstrap": lambda X, **options: clustrs.bootstrap(X, n_boot=3, **options).tree.heights,
    "heatmap": heatmap_heights,
    "kmeans": lambda X, **options: clustrs.kmeans(X, 2, **options).distances(X),
    "Agglomerative": lambda X, **options: agglomerated(X, **options).distances_,
    "KMeans.transform": lambda X: KMeans(2, random_state=0).fit_transform(X),
    "dask.cdist": lambda X: clustrs.dask.cdist(X, X, chunks=4).compute(),
    "dask.kmeans": lambda X, **options: clustrs.dask.kmeans(X, 2, **options).distances(X),
}
# Each gives numbers that depend on neither the table's scale nor its offset.
RATIOS = {
    "fclusterdata": lambda X, **options: hierarchy.fclusterdata(X, 2, "maxclust", **options),
    "whiten": lambda X: np.ptp(vq.whiten(X), axis=0),
    "vq.kmeans": lambda X: together(vq.vq(X, vq.kmeans(X, 2, seed=0)[0])[0]),
    "kmeans2": lambda X: together(vq.kmeans2(X, 2, minit="++", seed=0)[1]),
    "z-scores": lambda X: clustrs.dist(X, standardize="z").condensed,
    "seuclidean": lambda X: clustrs.pdist(X, "seuclidean"),
    "mahalanobis": lambda X: clustrs.pdist(X, "mahalanobis"),
    "hartigan-wong": lambda X: together(clustrs.kmeans(X, 2, algorithm="hartigan-wong")),
    "fuzzy_cmeans": lambda X, **options: clustrs.fuzzy_cmeans(X, 2, **options).memberships.max(1),
    "silhouette": lambda X, **options: clustrs.silhouette(X, GROUPS, **options).widths,
    "anova": lambda X: clustrs.anova(X, GROUPS)["F"].to_numpy(),
    "choose_k": lambda X, **options: clustrs.choose_k(X, [2, 3], **options).to_numpy()[:, :2],
    "cophenetic": lambda X: clustrs.hclust(TABLE).cophenetic_correlation(X),
    "optimal_order": lambda X: clustrs.hclust(TABLE).optimal_order(X).order,
    "KMeans.predict": lambda X: KMeans(2, random_state=0).fit(X).predict(X),
    "Agglomerative.predict": lambda X: agglomerated(X).predict(X),
    "dask z-scores": lambda X: clustrs.dask.kmeans(X, 2, standardize="z").inertia,
}
DOORS = LENGTHS | RATIOS
MEASURING = ["pdist", "cdist", "dask.cdist", "seuclidean", "mahalanobis"]
PAIRWISE = [
    *["dist", "hclust", "assign", "bootstrap", "heatmap", "z-scores", "silhouette", "anova"],
    *["choose_k", "cophenetic", "optimal_order"],
]
WITH_METRIC = [name for name, door in DOORS.items() if "options" in signature(door).parameters]
each_door = pytest.mark.parametrize("name", DOORS)


def with_cell(value):
    table = TABLE.copy()
    table[4, 1] = value
    return table


@each_door
def test_any_layout_or_container_gives_the_same_bits(name, tmp_path):
    np.save(tmp_path / "table.npy", TABLE)
    expected = DOORS[name](TABLE)
    for table in [
        np.asfortranarray(TABLE),
        np.repeat(TABLE[::-1], 2, 1)[::-1, ::2],
        np.frombuffer(b"x" + TABLE.tobytes(), offset=1).reshape(TABLE.shape),
        np.load(tmp_path / "table.npy", "r"),
        TABLE.astype(">f8"),
        TABLE.astype(np.uint8),
        TABLE.tolist(),
        pd.DataFrame(TABLE).astype("Int64"),
        pl.DataFrame(TABLE),
    ]:
        assert_array_equal(DOORS[name](table), expected)
        assert_array_equal(np.asarray(table, float), TABLE)


@each_door
def test_offsets_and_scales_cost_no_digits(name):
    expected = DOORS[name](TABLE)
    assert_allclose(DOORS[name](TABLE + 1e9), expected, rtol=1e-6)
    for scale in [1e160, 1e-170]:
        found = DOORS[name](TABLE * scale) / (scale if name in LENGTHS else 1)
        assert_allclose(found, expected, rtol=1e-9)


@each_door
def test_a_missing_cell_is_never_swallowed(name):
    door, gap = DOORS[name], with_cell(np.nan)
    masked = np.ma.masked_equal(with_cell(999), 999)
    for table in [gap, masked, list(masked)]:
        if name in MEASURING:
            assert np.isnan(door(table)).any()
        elif name in PAIRWISE:
            assert np.isfinite(door(table)).all()
            assert_array_equal(door(table), door(gap))
        else:
            with pytest.raises(ValueError, match=r"row 4, column 1|\[4, 1\]"):
                door(table)


@pytest.mark.parametrize("name", [name for name in DOORS if name not in MEASURING])
def test_an_infinite_cell_is_named_and_an_empty_table_refused(name):
    with pytest.raises(ValueError, match=r"row 4, column 1|\[4, 1\]"):
        DOORS[name](with_cell(np.inf))
    with pytest.raises(ValueError):
        DOORS[name](TABLE[:0] if name == "whiten" else TABLE[:, :0])


@each_door
def test_complex_numbers_are_refused(name):
    # scikit-learn's checks demand a ValueError of estimators.
    error = ValueError if name.startswith(("KMeans", "Agglomerative")) else TypeError
    with pytest.raises(error, match=r"(?i)complex"):
        DOORS[name](TABLE + 1j)


@pytest.mark.parametrize("name", WITH_METRIC)
@pytest.mark.parametrize(("metric", "value"), [("pearson", 0.1), ("cosine", 0)])
def test_a_row_without_a_direction_is_named(name, metric, value):
    table = TABLE.copy()
    table[4] = value
    with pytest.raises(ValueError, match="row 4 is"):
        DOORS[name](table, metric=metric)


@pytest.mark.parametrize("name", ["kmeans", "KMeans.predict", "dask.kmeans", "silhouette"])
def test_sums_beyond_float64_are_refused(name):
    with pytest.raises(ValueError, match="range of float64"):
        DOORS[name](TABLE * 8e305)


@pytest.mark.parametrize("init", ["k-means++", "random", "spss"])
def test_predict_agrees_with_a_start_made_of_far_rows(init):
    table = np.random.default_rng(0).random((200, 2)) + 1e6
    found = clustrs.kmeans(table, 5, init=init, metric="pearson", max_iter=0)
    assert_array_equal(found.predict(table), found.labels)


def test_a_remembered_metric_does_not_make_distances_into_data():
    tree, distances = (
        clustrs.hclust(TABLE, "average", "cityblock"),
        clustrs.dist(TABLE, "cityblock"),
    )
    uses = [
        lambda data: clustrs.silhouette(data, tree.cut(2)).mean,
        tree.cophenetic_correlation,
        lambda data: tree.optimal_order(data).order.tolist(),
    ]
    for use in uses:
        with pytest.raises(ValueError, match="like a distance matrix"):
            use(distances.square())
        assert use(distances.condensed) == use(distances)


def test_a_square_table_that_was_declared_data_stays_so():
    square = clustrs.dist(TABLE).square()
    tree = clustrs.hclust(square, metric="euclidean")
    expected = tree.cophenetic_correlation(clustrs.dist(square, "euclidean"))
    assert tree.cophenetic_correlation(square) == expected
    groups = clustrs.kmeans(square, 2, metric="cosine")
    expected = clustrs.silhouette(square, groups.labels, "cosine").mean
    assert clustrs.silhouette(square, groups).mean == expected


@pytest.mark.parametrize(
    ("table", "name", "message"),
    [
        ([[0, np.nan], [1, 2], [5, 5]], "chebyshev", "row 0, column 1"),
        (np.repeat([[0.1], [0.7], [0.2]], 3, axis=1), "correlation", "row 0 is constant"),
        ([[1, 2, 0], [1, 3, 0], [0, 1, 1]], "dice", "for 0 and 1 only"),
    ],
)
def test_scipys_functions_as_metrics_hide_no_undefined_distance(table, name, message):
    order = partial(hierarchy.optimal_leaf_ordering, [[0, 1, 1, 2], [2, 3, 2, 3]])
    for metric in [getattr(scipy_distance, name), f"test_{name}"]:
        for door in [clustrs.linkage, clustrs.hclust, order]:
            with pytest.raises(ValueError, match=message):
                door(table, metric=metric)
    with pytest.raises(ValueError, match=message):
        order(table, name)


def test_what_lies_under_a_mask_is_no_label_weight_or_centre():
    mask = [0, 1, 0, 0, 0, 0]
    with pytest.raises(ValueError, match="label of 1 is missing"):
        clustrs.silhouette(TABLE, np.ma.array(GROUPS, mask=mask))
    with pytest.raises(ValueError, match="sample_weight contains NaN"):
        KMeans(2).fit(TABLE, sample_weight=np.ma.array(np.ones(6), mask=mask))
    with pytest.raises(ValueError, match="init contains NaN"):
        KMeans(2, init=np.ma.array(TABLE[2:4], mask=mask)).fit(TABLE)


def test_rows_of_weight_zero_are_absent_but_keep_their_numbers():
    table, weights = np.array([[1e200], [0], [1], [10], [11]]), [0, 1, 1, 1, 1]
    model = KMeans(2, random_state=0).fit(table, sample_weight=weights)
    assert model.score(table, sample_weight=weights) == -1
    with pytest.raises(ValueError, match="exceeds the 4 samples"):
        KMeans(5, init="random").fit(table, sample_weight=weights)
    table[4] = np.inf
    with pytest.raises(ValueError, match="row 4,"):
        clustrs.kmeans(table, 2, weights=weights, standardize="z")


def test_the_estimators_name_a_missing_cell_in_new_rows():
    for use in [KMeans(2).fit(TABLE).transform, AgglomerativeClustering().fit(TABLE).predict]:
        with pytest.raises(ValueError, match="row 1, column 2"):
            use([[0, 0, 0], [0, 0, np.nan]])


def test_nan_euclidean_loses_nothing_to_an_offset():
    table = 1e9 + np.array([[0.0, 0], [1, np.nan], [3, 0], [7, 0]])
    model = AgglomerativeClustering(metric="nan_euclidean", linkage="single").fit(table)
    assert_allclose(model.linkage_matrix_[:, 2], [2**0.5, 8**0.5, 4])


def test_connectivity_does_not_excuse_an_asymmetric_matrix():
    settings = {"metric": "precomputed", "linkage": "average", "connectivity": np.ones((3, 3))}
    with pytest.raises(ValueError, match="symmetric"):
        AgglomerativeClustering(**settings).fit([[0, 1, 4], [9, 0, 3], [1, 1, 0.0]])


def test_default_column_names_are_matched_once():
    frame = pd.DataFrame(TABLE)
    found = clustrs.kmeans(frame, 2)
    assert_array_equal(found.predict(frame[[1, 2, 0]]), found.labels)
    assert_array_equal(found.predict(frame.assign(extra=0)[["extra", 2, 0, 1]]), found.labels)
