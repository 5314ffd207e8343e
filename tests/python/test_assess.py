"""`silhouette`, `anova`, `choose_k`, `assign` and `bootstrap`."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from datasets import make
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from scipy.spatial.distance import cdist, squareform
from sklearn import metrics

import clustrs
from clustrs._clustrs import assess, runtime

P = np.array([[0.0], [1], [10], [11]])


def named(table):
    return pd.DataFrame(table).add_prefix("case", axis=0).add_prefix("x")


def with_gaps(table):
    return np.where(np.random.default_rng(1).random(table.shape) < 0.05, np.nan, table)


@pytest.mark.parametrize(
    ("rows", "k"), [(3, 2), (33, 4), (97, 60), (700, 2), (700, 400), (4300, 9)]
)
@pytest.mark.parametrize("metric", ["euclidean", "correlation"])
def test_silhouette_equals_scikit_learns(rows, k, metric):
    table = make("mixture", rows)
    labels = np.r_[0, 1, np.random.default_rng(0).integers(k, size=rows - 2)]
    distances = clustrs.dist(table, metric)
    expected = metrics.silhouette_samples(distances.square(), labels, metric="precomputed")
    assert_allclose(clustrs.silhouette(table, labels, metric).widths, expected, atol=1e-13)
    assert_allclose(clustrs.silhouette(distances, labels).widths, expected, atol=1e-13)


@pytest.mark.parametrize("metric", ["euclidean", "sqeuclidean"])
@pytest.mark.parametrize(("apart", "scale"), [(3, 1), (1e11, 1), (3, 1e151), (3, 1e-145)])
@pytest.mark.parametrize("columns", [40, 210])
def test_silhouette_of_a_wide_table_loses_nothing_to_cancellation(metric, apart, scale, columns):
    labels = np.arange(400) % 4
    table = (make("duplicates", 400, columns) + apart * (labels[:, None] // 2)) * scale
    expected = clustrs.silhouette(clustrs.dist(table, metric), labels).widths
    assert_allclose(clustrs.silhouette(table, labels, metric).widths, expected, atol=1e-13)


@pytest.mark.parametrize("metric", ["euclidean", "pearson", "spearman", "kendall", "russellrao"])
def test_silhouette_of_a_table_with_gaps_is_that_of_its_distances(metric):
    table, labels = with_gaps(make("rounded", 90, 20)), np.arange(90) % 4
    stored = clustrs.silhouette(clustrs.dist(table, metric), labels)
    direct = clustrs.silhouette(table, labels, metric)
    assert_allclose(direct.widths, stored.widths, atol=1e-13)
    means = pd.DataFrame(clustrs.dist(table, metric).square()).groupby(labels).mean().to_numpy().T
    own = labels[:, None] == np.arange(4)
    assert_allclose(means[np.arange(90), direct.neighbors], np.where(own, np.inf, means).min(1))


@pytest.mark.parametrize("table", [P + 1e9, P * 1e160, P * 1e-170])
def test_offsets_and_scales_cost_no_digits(table):
    assert clustrs.silhouette(table, [0, 0, 1, 1]).mean == pytest.approx(359 / 399, rel=1e-14)
    assert clustrs.anova(table, [0, 0, 1, 1])["F"][0] == pytest.approx(200, rel=1e-13)
    assert clustrs.choose_k(table, [2])["calinski_harabasz"][2] == pytest.approx(200, rel=1e-13)
    for metric in ("euclidean", "cityblock"):
        assert list(clustrs.assign(table[::-1], table, [0, 0, 1, 1], "ward", metric)) == [
            1,
            1,
            0,
            0,
        ]


def test_labels_are_matched_by_name_and_may_be_text():
    frame = named(make("mixture", 30))
    partition = clustrs.hclust(frame, "average", "manhattan", standardize="z").cut(k=3)
    expected = clustrs.silhouette(clustrs.dist(frame, "manhattan", standardize="z"), partition)
    shuffled = frame.sample(frac=1, random_state=0)
    again = pickle.loads(pickle.dumps(clustrs.silhouette(shuffled, partition))).to_pandas()
    pd.testing.assert_frame_equal(again.loc[frame.index], expected.to_pandas())
    text = partition.to_pandas().map(dict(enumerate("abc"))).astype("category")
    result = clustrs.silhouette(shuffled, text, "manhattan", standardize="z")
    assert result.mean == pytest.approx(expected.mean)
    assert_array_equal(result.labels, text[shuffled.index])
    raw = clustrs.silhouette(frame, partition, standardize=False)
    assert raw.mean == clustrs.silhouette(frame, partition.labels, "manhattan").mean


def test_a_shuffled_frame_keeps_its_default_index():
    frame = pd.DataFrame(make("mixture", 30))
    partition = clustrs.hclust(frame).cut(k=3)
    shuffled = frame.sample(frac=1, random_state=0)
    assert_allclose(clustrs.anova(shuffled, partition), clustrs.anova(frame, partition))


@pytest.mark.parametrize("call", [clustrs.silhouette, clustrs.anova])
@pytest.mark.parametrize(
    ("labels", "message"),
    [
        ([0, 0, 0, 0], "two groups"),
        ([0, 1, 1], "number 3, but 4"),
        ([0, 1, np.nan, 1], "label of 2 is missing"),
        (pd.Series([0, 1, None, 1], dtype="Int64"), "label of 2 is missing"),
        (pl.Series(["a", "b", None, "b"]), "label of 2 is missing"),
        (pd.Series([0, 0, 1, 1], list("abcd")), "labels lack 'case0'"),
        (clustrs.hclust(P), "cut"),
    ],
)
def test_bad_labels_are_named(call, labels, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call(named(P), labels)


@pytest.mark.parametrize("twins", [0, 3, 60, 190])
def test_silhouette_of_a_wide_table_with_near_twins(twins):
    table, labels = make("noise", 216, 300), np.arange(216) % 3
    # Every ninth row is left alone, so that a sample of them shows no twins.
    close = np.flatnonzero(np.arange(216) % 9)[:twins]
    table[close], labels[close] = table[1] + 1e-9 * table[close], 3 + close % 2
    expected = clustrs.silhouette(clustrs.dist(table), labels).widths
    assert_allclose(clustrs.silhouette(table, labels).widths, expected, atol=1e-13)


def test_silhouette_of_a_wide_table_names_an_infinite_cell():
    table = make("noise", 150, 300)
    table[7, 9] = np.inf
    with pytest.raises(ValueError, match=r"row 7.*column 9"):
        clustrs.silhouette(table, np.arange(150) % 3)


def test_silhouette_names_an_undefined_pair():
    frame = named([[1, 2], [1, None], [3, 4], [None, 2]])
    with pytest.raises(
        ValueError, match=r"row 'case[13]' and row 'case[13]'.* no values in common"
    ):
        clustrs.silhouette(frame, [1, 1, 0, 0])


def test_anova_equals_scipys():
    frame, labels = named(with_gaps(make("mixture", 80, 40))), np.arange(80) % 3 * 7
    report = clustrs.anova(frame.assign(flat=0.1, split=labels / 10), labels)
    for name, column in frame.items():
        expected = stats.f_oneway(*(group.dropna() for _, group in column.groupby(labels)))
        assert_allclose(report.loc[name, ["F", "p"]], expected, rtol=1e-9)
        assert report.loc[name, "error_df"] == column.count() - 3
    assert report.loc["flat", ["F", "p"]].isna().all()
    assert report.loc["split", ["F", "p", "eta_squared"]].tolist() == [np.inf, 0, 1]


@pytest.mark.parametrize("method", ["ward", "average", "kmeans"])
def test_choose_k_equals_scikit_learns_scores(method):
    table = make("mixture", 120)
    report = clustrs.choose_k(table, range(1, 6), method=method)
    assert report.loc[1].isna().tolist() == [True, True, False, False]
    for k in range(2, 6):
        fit = (
            clustrs.kmeans(table, k) if method == "kmeans" else clustrs.hclust(table, method).cut(k)
        )
        within = sum(
            table[fit.labels == group].var(0).sum() * fit.sizes[group] for group in range(k)
        )
        scores = [
            score(table, fit)
            for score in (metrics.silhouette_score, metrics.calinski_harabasz_score)
        ]
        assert_allclose(report.loc[k], [*scores, within, fit.sizes.min()])


def test_choose_k_shows_an_isolated_outlier():
    table = with_gaps(np.vstack([make("mixture", 60, 9), np.full(9, 90)]))
    for data in (table, clustrs.dist(table)):
        report = clustrs.choose_k(data, method="average")
        assert (report["silhouette"].idxmax(), report["smallest_cluster"][2]) == (2, 1)


def merged_height(distances, members, method, squared):
    """The distance from the last row to `members`, by forcing them to merge first."""
    d = distances[np.ix_([*members, -1], [*members, -1])]
    if method == "within":
        return squareform(d, checks=False).mean()
    sizes = np.ones(len(d))
    roots = method in ("ward", "centroid") and not squared
    d = d**2 if roots else d.copy()
    for y in range(1, len(members)):
        a, b, c, nx, ny = d[0], d[y], d[0, y], sizes[0], sizes[y]
        d[0] = d[:, 0] = {
            "single": np.minimum(a, b),
            "complete": np.maximum(a, b),
            "average": (nx * a + ny * b) / (nx + ny),
            "centroid": (nx * a + ny * b - nx * ny * c / (nx + ny)) / (nx + ny),
            "ward": ((sizes + nx) * a + (sizes + ny) * b - sizes * c) / (sizes + nx + ny),
        }[method]
        sizes[0] += ny
    return np.sqrt(max(d[0, -1], 0)) if roots else d[0, -1]


KIN = {"weighted": "average", "flexible": "average", "median": "centroid"}


@pytest.mark.parametrize(
    "method", ["single", "complete", "average", "ward", "centroid", "within", *KIN]
)
@pytest.mark.parametrize(
    ("metric", "gaps"),
    [("euclidean", False), ("sqeuclidean", False), ("manhattan", False), ("euclidean", True)],
)
def test_assign_follows_the_trees_rule(method, metric, gaps):
    rows = make("noise", 85, 8)
    rows = with_gaps(rows) if gaps else rows
    table, new = rows[:50], rows[50:]
    partition = clustrs.hclust(table, method, metric).cut(k=4)
    placed = clustrs.assign(new, table, partition)
    square = clustrs.dist(rows, metric).square()
    for index in range(0, 35, 3):
        keep = [*range(50), 50 + index]
        rule = KIN.get(method, method), metric == "sqeuclidean"
        heights = [
            merged_height(square[np.ix_(keep, keep)], partition.members(g), *rule) for g in range(4)
        ]
        assert placed.labels[index] == np.argmin(heights)
        assert placed.distances[index] == pytest.approx(min(heights))


@pytest.mark.parametrize("method", ["average", "ward", "centroid", "within"])
def test_assign_remembers_the_weights(method):
    table, new, weights = make("noise", 30), make("noise", 9, seed=1), np.arange(30) % 4 + 1
    partition = clustrs.hclust(table, method, weights=weights).cut(k=3)
    repeated = table.repeat(weights, axis=0), partition.labels.repeat(weights)
    expected = clustrs.assign(new, *repeated, method).distances
    assert_allclose(clustrs.assign(new, table, partition).distances, expected)


@pytest.mark.parametrize("metric", ["seuclidean", "mahalanobis"])
def test_assign_estimates_variances_from_the_old_rows_alone(metric):
    table, new = make("mixture", 400), 9 * make("noise", 40, seed=1)
    partition = clustrs.hclust(table, "single", metric).cut(k=5)
    spread = (
        {"V": table.var(0, ddof=1)}
        if metric == "seuclidean"
        else {"VI": np.linalg.inv(np.cov(table.T))}
    )
    nearest = cdist(new, table, metric, **spread).argmin(1)
    assert_array_equal(clustrs.assign(new, table, partition), partition.labels[nearest])


def test_assign_matches_columns_by_name_and_reuses_the_scaling():
    frame = named(make("mixture", 60) * [1, 10, 100, 1, 1])
    for partition in (
        clustrs.hclust(frame, "single", standardize="z").cut(k=5),
        clustrs.kmeans(frame, 5, standardize="z"),
    ):
        new = frame.iloc[[7, 3], ::-1].assign(note="new")
        placed = clustrs.assign(pl.from_pandas(new.reset_index()), frame, partition)
        assert (placed.names, list(placed)) == (["case7", "case3"], list(partition[[7, 3]]))
        assert len(placed.sizes) == 5
        assert list(clustrs.assign(frame.loc["case7"], frame, partition)) == [partition[7]]
        with pytest.raises(ValueError, match="lack 'x2'"):
            clustrs.assign(new.drop(columns="x2"), frame, partition)


def test_assign_with_text_labels_and_errors_about_new_rows():
    table = named([[1, 2, 3], [1, 2, 4], [3, 2, 1]])
    placed = clustrs.assign([[9, 5, 1]], table, ["up", "up", "down"], "average", "pearson")
    assert placed.to_pandas().tolist() == ["down"]
    with pytest.raises(ValueError, match="new row 'case1' is constant"):
        clustrs.assign(named([[1, 2, 3], [2, 2, 2]]), table, [0, 0, 1], metric="pearson")


def test_support_recovers_the_model():
    scales = np.arange(5, 15) / 10
    counts = stats.norm.sf(-0.8 * np.sqrt(scales) + 0.5 / np.sqrt(scales)) * 10**9
    au, bp, *_, v, c = assess.fit_support(counts.astype(int).tolist(), [(r, 10**9) for r in scales])
    assert_allclose([au, bp, v, c], [stats.norm.sf(-1.3), stats.norm.sf(-0.3), -0.8, 0.5], 1e-6)


@pytest.mark.parametrize(
    ("metric", "gaps"),
    [("euclidean", False), ("pearson", False), ("pearson", True), ("spearman", True)],
)
def test_bootstrap_counts_are_those_of_plain_resampling(metric, gaps):
    def clusters(tree):
        members = [frozenset([leaf]) for leaf in tree.names]
        for left, right in tree.Z[:, :2].astype(int):
            members.append(members[left] | members[right])
        return members[len(tree.names) :]

    rng = np.random.default_rng(0)
    table = rng.normal(size=(8, 60)) + 0.6 * rng.normal(size=(3, 60))[np.arange(8) % 3]
    table = with_gaps(table) if gaps else table
    result = clustrs.bootstrap(table, "average", metric, n_boot=4000, scales=[0.6])
    assert_array_equal(result.tree.Z, clustrs.hclust(table, "average", metric).Z)
    samples = (table[:, rng.integers(60, size=36)] for _ in range(1500))
    replicas = [clusters(clustrs.hclust(sample, "average", metric)) for sample in samples]
    expected = [
        np.mean([cluster in found for found in replicas]) for cluster in clusters(result.tree)
    ]
    assert_allclose(result.bp, expected, atol=0.05)
    assert np.isnan(result.au).all()


def test_bootstrap_finds_planted_clusters():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        rng.normal(size=(200, 9)) + rng.normal(size=(200, 3)).repeat(3, 1),
        columns=list("abcdefghi"),
    )
    result = clustrs.bootstrap(frame, "average", "pearson", of="columns", n_boot=200)
    result = pickle.loads(pickle.dumps(result))
    planted = result.to_pandas().query("size == 3")
    assert (len(planted), planted["bp"].min()) == (3, 1)
    assert result.clusters(1) == [list("abc"), list("def"), list("ghi")]
    assert result.to_newick().endswith(")100;")


def test_the_same_bits_for_any_threads_and_instructions(simd_level):
    table = with_gaps(make("noise", 900, 30))
    labels = np.arange(900) % 7

    def results():
        yield clustrs.silhouette(table, labels).widths
        yield clustrs.assign(table[:99], table, labels, "ward").distances
        yield clustrs.bootstrap(table[:12], "average", "pearson", n_boot=20).counts

    with clustrs.options(threads=5):
        threaded = list(results())
    runtime.set_simd(runtime.simd_levels()[0])
    with clustrs.options(threads=1):
        for actual, expected in zip(results(), threaded, strict=True):
            assert_array_equal(actual, expected)
    reseeded = clustrs.bootstrap(table[:12], "average", "pearson", n_boot=20, seed=1)
    assert (reseeded.counts != threaded[-1]).any()


def test_bootstrap_leaves_out_undefined_replicates():
    table = make("noise", 5, 20)
    table[0, 1:] = 0
    with pytest.warns(UserWarning, match="replicates were left out"):
        result = clustrs.bootstrap(table, metric="pearson", n_boot=100)
    assert_array_equal(result.counts[-1], result.n_boot)
    assert result.n_boot.max() < 100


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"n_boot": 0}, "n_boot"),
        ({"seed": -1}, "seed"),
        ({"scales": [0]}, "scales"),
        ({"metric": "mahalanobis"}, "singular"),
    ],
)
def test_bootstrap_refuses_bad_arguments(arguments, message):
    with pytest.raises(ValueError, match=message):
        clustrs.bootstrap(make("noise", 20), **arguments)
    with pytest.raises(ValueError, match="needs the table"):
        clustrs.bootstrap(clustrs.dist(P))


def test_an_ordinary_bootstrap_shows_no_au():
    found = clustrs.bootstrap(np.random.default_rng(0).random((4, 9)), scales=[1], n_boot=5)
    assert found.to_newick() == found.tree.to_newick()
    assert "no AU" in repr(found)


def test_a_new_case_far_beyond_the_spread_of_a_tiny_table():
    placed = clustrs.assign([[1.0]], [[0], [1e-170], [2e-170]], [0, 0, 1], "single", "seuclidean")
    assert placed.distances[0] == pytest.approx(1e170, rel=1e-14)
