"""Labels, weights, annotations and metric arguments find their own rows and variables."""

import pickle
import warnings

import numpy as np
import pandas as pd
import polars as pl
import pytest
from datasets import make
from numpy.testing import assert_allclose, assert_array_equal

import clustrs
from clustrs._tables.table import read_table
from clustrs.plot._annotations import read_tracks

X = pd.DataFrame(make("mixture", 40, 3), columns=list("xyz"))
GROUPS = clustrs.hclust(X, "ward").cut(3).labels
SHUFFLED = np.random.default_rng(0).permutation(40)


@pytest.mark.parametrize("names", [np.arange(1, 41), [f"p{row}" for row in range(40)]])
@pytest.mark.parametrize("rows", [slice(None), slice(5, 30), SHUFFLED, SHUFFLED[:25]])
def test_a_frames_own_column_goes_with_it_when_another_names_the_rows(names, rows):
    whole = X.assign(name=names, group=GROUPS, count=1.0 + np.arange(40) % 3)
    part = whole.iloc[rows]
    table, plain = part[["name", *"xyz"]], part[list("xyz")].to_numpy()
    expected = clustrs.silhouette(plain, GROUPS[rows]).widths
    for labels in (part["group"], whole.set_index("name")["group"]):
        assert_array_equal(clustrs.silhouette(table, labels, names="name").widths, expected)
    tree = clustrs.hclust(table, "ward", names="name", weights=part["count"])
    assert_array_equal(tree.Z, clustrs.hclust(plain, "ward", weights=part["count"].to_numpy()).Z)
    if len(part) < len(whole):
        found = clustrs.silhouette(table, whole["group"], names="name")
        assert_array_equal(found.widths, expected)


def test_an_index_that_could_mean_two_things_is_refused():
    whole = X.assign(case=np.arange(1, 41), group=GROUPS).iloc[SHUFFLED]
    part = whole[whole.case <= 30].drop(columns="group")
    with pytest.raises(ValueError, match=r"fits both .*rename_axis\('case'\)"):
        clustrs.silhouette(part, whole["group"], names="case")
    with pytest.raises(ValueError, match="index is out of order"):
        clustrs.silhouette(whole.drop(columns="group"), pd.Series(GROUPS), names="case")


def test_identifiers_from_zero_are_not_taken_for_row_numbers():
    frame, expected = X.assign(case=SHUFFLED, group=GROUPS), clustrs.silhouette(X, GROUPS).widths
    table, by_case = frame.drop(columns="group"), frame.set_index("case")["group"].sort_index()
    for labels in (by_case, by_case.reset_index(drop=True).rename_axis("case")):
        assert_array_equal(clustrs.silhouette(table, labels, names="case").widths, expected)
        assert_array_equal(clustrs.silhouette(table.set_index("case"), labels).widths, expected)
    with pytest.raises(ValueError, match="fits both"):
        clustrs.silhouette(table, by_case.rename_axis(None), names="case")
    with pytest.raises(ValueError, match="called None and the table's 'case'"):
        clustrs.silhouette(table.set_index("case"), frame["group"])


def test_a_column_of_ranks_is_a_strip_and_not_the_key():
    names = read_table(X[:4].set_axis(pd.Index([1, 2, 3, 4], name="id"))).observations
    sheet = pd.DataFrame({"rank": [2, 4, 1, 3], "id": list("aabb")}, [1, 2, 3, 4])
    assert [track.cells for track in read_tracks(sheet, names, "it")] == [
        [2, 4, 1, 3],
        list("aabb"),
    ]


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame, lambda d: pd.DataFrame(d)[::-1]])
@pytest.mark.parametrize("title", ["isolate", "ID"])
@pytest.mark.parametrize("ids", [[1, 2, 3, 4, 5], list("abcde")])
def test_a_sample_sheet_is_matched_by_its_column_of_names(frame, title, ids):
    table = pd.DataFrame({"isolate": ids[:4], "mic": [6, 7, 22, 24]})
    sheet = frame({title: [ids[row] for row in (2, 4, 3, 0, 1)], "type": list("SXSRR")})
    for read in (read_table(table, names="isolate"), read_table(table.set_index("isolate"))):
        [track] = read_tracks(sheet, read.observations, "row_annotation")
        assert (track.title, track.cells) == ("type", list("RRSS"))


def test_a_sheet_that_cannot_be_matched_is_refused():
    names = read_table(X.set_axis([f"P{row}" for row in range(40)])).observations
    with pytest.raises(ValueError, match="lack 'P0'"):
        read_tracks(pl.DataFrame({"id": [f"p{n}" for n in range(40)], "g": GROUPS}), names, "it")
    names = read_table(X[1:].rename_axis("isolate")).observations
    with pytest.raises(ValueError, match="called None and the table's 'isolate'"):
        read_tracks(pd.Series(GROUPS), names, "it")


@pytest.mark.parametrize("cluster", [clustrs.kmeans, lambda X, k: clustrs.hclust(X).cut(k)])
def test_a_column_added_after_clustering_draws_a_warning(cluster):
    groups = pickle.loads(pickle.dumps(cluster(X, 3)))
    with pytest.warns(UserWarning, match="lacked 'cluster'") as caught:
        clustrs.silhouette(X.assign(cluster=groups.labels), groups)
    assert caught[0].filename == __file__
    with warnings.catch_warnings(action="error"):
        clustrs.silhouette(X.assign(more=1), groups, "euclidean")
        clustrs.silhouette(X[["x", "y"]], groups)


@pytest.mark.parametrize(
    ("metric", "key", "value"),
    [
        ("euclidean", "w", pd.Series([1, 0, 3], X.columns)),
        ("seuclidean", "V", X.var()),
        ("mahalanobis", "VI", X.cov()),
    ],
)
def test_a_metrics_arguments_follow_their_variables(metric, key, value):
    expected = clustrs.dist(X, metric, **{key: value.to_numpy()})
    flipped = X[list("zxy")]
    assert_allclose(clustrs.dist(flipped, metric, **{key: value}), expected, rtol=1e-12)
    tree = clustrs.hclust(X, metric=metric, **{key: value.to_numpy()})
    correlation = tree.cophenetic_correlation(expected)
    assert tree.cophenetic_correlation(flipped) == pytest.approx(correlation, rel=1e-12)


def test_remembered_weights_follow_their_variables():
    for frame in (X, pd.DataFrame(X.to_numpy())):
        groups = clustrs.hclust(frame, "average", "minkowski", p=3, w=[1, 0, 9]).cut(3)
        found = clustrs.silhouette(frame.iloc[:, ::-1], groups, p=3)
        assert_allclose(found.widths, clustrs.silhouette(frame, groups).widths, rtol=1e-12)
    with pytest.raises(ValueError, match="entries of w lack 'x'"):
        clustrs.dist(X, w=pd.Series([1, 2, 3], list("Xyz")))


def test_weights_pickled_by_the_first_release_stay_in_their_order():
    tree = clustrs.hclust(X, w=[1, 0, 9])
    expected = tree.cophenetic_correlation(X)
    del vars(tree._recipe)["variables"]
    tree._recipe.metric_arguments["w"] = pd.Series([1, 0, 9], list("zyx"))
    assert pickle.loads(pickle.dumps(tree)).cophenetic_correlation(X) == expected


@pytest.mark.parametrize("form", ["lower", "upper", "zeros", "blank diagonal", "strictly lower"])
def test_a_distance_matrix_as_files_hold_it(form):
    distances = clustrs.dist(X[:6], names=list("abcdef"))
    square, below = distances.to_pandas(), np.tri(6, dtype=bool)
    given = {
        "lower": square.where(below),
        "upper": square.where(below.T),
        "zeros": square.where(below, 0),
        "blank diagonal": square.where(~np.eye(6, dtype=bool)),
        "strictly lower": square.where(~below.T),
    }[form]
    with pytest.raises(ValueError, match="metric='precomputed'"):
        clustrs.hclust(given)
    assert_array_equal(clustrs.dist(given, "precomputed"), distances)


def test_a_distance_matrix_does_not_pass_for_data():
    square = clustrs.dist(X[:6], names=list("abcdef")).to_pandas()
    with pytest.warns(UserWarning, match="looks like a distance matrix"):
        clustrs.kmeans(square, 2)
    square.iloc[1, 4] = square.iloc[4, 1] = np.nan
    with pytest.raises(ValueError, match="metric='precomputed'"):
        clustrs.hclust(square)


@pytest.mark.parametrize("cells", [["<2", ">64", "4", "<= 0.5"], ["5.1%", "7%", "12 %", "0.2%"]])
def test_measurements_read_as_text_do_not_become_names(cells):
    with pytest.raises(ValueError, match=f"looks numeric .* {cells[0]!r}"):
        clustrs.dist(pd.DataFrame({"mic": cells, "b": [1, 2, 3, 4]}))


@pytest.mark.parametrize("cluster", [clustrs.kmeans, clustrs.fuzzy_cmeans])
def test_cases_assigned_to_centres_have_distances(cluster):
    fit = cluster(X, 3)
    placed = clustrs.assign(X[:5], X, fit)
    assert_allclose(placed.distances, clustrs.cdist(X[:5], fit.centers).min(axis=1), rtol=1e-14)


def test_members_of_a_group_by_its_text():
    placed = clustrs.assign([[9], [1]], [[0], [10]], ["low", "high"])
    assert (placed.members("low"), placed.members("high")) == ([1], [0])
