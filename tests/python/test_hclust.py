"""`dist`, `hclust` and `Tree`."""

import pickle
import re
import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from datasets import SCIPY_METHODS, assert_same_tree, make
from numpy.testing import assert_allclose, assert_array_equal
from scipy.cluster import hierarchy
from scipy.spatial.distance import pdist, squareform

import clustrs

PATIENTS = pd.DataFrame(
    [[11, 10, 1], [13, 13, 3], [2, 4, 10], [1, 3, 9]],
    [f"patient{number}" for number in range(1, 5)],
    ["IRX4", "OCT4", "PAX6"],
)
SQUARE = np.array([[0, 1, 4.0], [1, 0, 3], [4, 3, 0]])


@pytest.mark.parametrize("method", SCIPY_METHODS)
@pytest.mark.parametrize("metric", ["euclidean", "cityblock", "correlation"])
def test_any_method_goes_with_any_metric(method, metric):
    table = make("mixture", 60)
    expected = hierarchy.linkage(pdist(table, metric), method)
    assert_same_tree(clustrs.hclust(table, method, metric).Z, expected, 1e-14)
    assert_same_tree(clustrs.hclust(table.T, method, metric, of="columns").Z, expected, 1e-14)
    assert_array_equal(clustrs.hclust(clustrs.dist(table, metric), method).Z, expected)


@pytest.mark.parametrize(
    "convert", [pd.DataFrame, lambda frame: pl.from_pandas(frame.reset_index()), pa.table]
)
def test_names_come_through(convert):
    distances = clustrs.dist(convert(PATIENTS), "manhattan")
    assert (distances.names, distances.metric) == (list(PATIENTS.index), "manhattan")
    assert distances.to_pandas().loc["patient2", "patient4"] == 28
    tree = clustrs.hclust(distances)
    assert (tree.method, tree.metric, tree.heights.tolist()) == (
        "complete",
        "manhattan",
        [3, 7, 28],
    )
    assert tree.cut(k=3).to_pandas().to_dict() == dict(
        zip(PATIENTS.index, [0, 1, 2, 2], strict=True)
    )
    assert tree.cut(height=7).members(0) == ["patient1", "patient2"]
    assert clustrs.hclust(convert(PATIENTS), of="columns").names == list(PATIENTS.columns)


@pytest.mark.parametrize("method", ["ward", "centroid", "median"])
def test_squared_updates_the_distances_as_given(method):
    table = make("noise", 40)
    squares = clustrs.hclust(table, method).heights ** 2
    assert_allclose(clustrs.hclust(table, method, "sqeuclidean").heights, squares)
    assert_allclose(clustrs.hclust(clustrs.dist(table, "sqeuclidean"), method).heights, squares)
    roots = hierarchy.linkage(np.sqrt(pdist(table)), method)[:, 2]
    assert_allclose(clustrs.hclust(table, method, squared=True).heights, roots**2)


@pytest.mark.parametrize("method", ["average", "centroid", "ward"])
@pytest.mark.parametrize("gap", [0, np.nan])
def test_a_weight_stands_for_equal_rows(method, gap):
    table = pd.DataFrame(make("noise", 12), list("abcdefghijkl"))
    table.iloc[2, 2] = gap
    weights = pd.Series(np.arange(12) % 3 + 1, table.index)
    repeated = clustrs.hclust(np.repeat(table, weights, axis=0), method)
    assert_allclose(
        clustrs.hclust(table, method, weights=weights[::-1]).heights, repeated.heights[-11:]
    )


def test_weights_beside_distances_are_rs_members():
    # From R: hclust(as.dist(square), "ward.D", members = c(3, 1, 2))
    tree = clustrs.hclust(SQUARE, "ward.D", "precomputed", weights=[3, 1, 2])
    assert_allclose(tree.heights, [1, 4.5])


@pytest.mark.parametrize(
    ("how", "definition", "constant"),
    [
        ("z", lambda x: (x - x.mean()) / x.std(), 0),
        ("minmax", lambda x: (x - x.min()) / (x.max() - x.min()), 0.5),
        ("divide-range", lambda x: x / (x.max() - x.min()), 0.1),
        ("divide-sd", lambda x: x / x.std(), 0.1),
        ("divide-mean", lambda x: x / x.mean(), 1),
        ("divide-max", lambda x: x / x.max(), 1),
    ],
)
@pytest.mark.parametrize("scale", [1, 1e160, 1e-170])
def test_standardisation(how, definition, constant, scale):
    frame = pd.DataFrame(make("noise", 15, 20) + 3)
    frame.iloc[3, 2] = np.nan
    # The cosine sees where a variable is centred, too.
    expected = clustrs.dist(definition(frame).assign(flat=constant), "cosine").condensed
    frame = (frame * scale).assign(flat=0.1)
    assert_allclose(clustrs.dist(frame, "cosine", standardize=how).condensed, expected)
    assert_allclose(clustrs.dist(frame.T, "cosine", standardize=how, of="columns"), expected)


def test_a_zero_mean_or_maximum_is_not_divided_by():
    centred = np.array([[0.1], [0.2], [-0.3]])
    assert_allclose(clustrs.dist(centred, standardize="divide-mean"), pdist(centred))
    assert_allclose(clustrs.dist([[0], [-4], [-1]], standardize="divide-max"), [1, 0.25, 0.75])


def test_a_distance_matrix_is_never_silently_data():
    for call in (clustrs.hclust, clustrs.dist, clustrs.bootstrap, clustrs.choose_k):
        with pytest.raises(ValueError, match=r"metric='precomputed'.*metric='euclidean'"):
            call(SQUARE + 1e-7 * np.eye(3))
    assert_array_equal(clustrs.hclust(SQUARE, "average", "precomputed").heights, [1, 3.5])
    assert_allclose(clustrs.hclust(SQUARE, "average", "euclidean").heights, [1.732, 5.598], 1e-3)


def test_a_precomputed_frame_is_read_by_name():
    frame = pd.DataFrame(SQUARE, list("abc"), list("abc"))
    for form in (frame[list("cab")], frame.reset_index(), pl.from_pandas(frame)):
        distances = clustrs.dist(form, "precomputed")
        assert (distances.names, distances.condensed.tolist()) == (list("abc"), [1, 4, 3])
    frame.loc["b", "a"] = 9
    with pytest.raises(ValueError, match="row 'a' and row 'b'|row 'b' and row 'a'"):  # noqa: RUF043
        clustrs.hclust(frame, metric="precomputed")


@pytest.mark.parametrize(("values", "method"), [([1, np.inf, 2], "average"), ([1, -1, 3], "ward")])
def test_unusable_distances_are_named(values, method):
    with pytest.raises(ValueError, match="row 'a' and row 'c'"):
        clustrs.hclust(clustrs.Distances(values, list("abc")), method)


def test_a_flat_vector_is_distances_and_a_series_is_a_variable():
    assert_array_equal(clustrs.hclust(np.array([1.0, 5, 6]), "single").heights, [1, 5])
    assert_array_equal(clustrs.hclust(pd.Series([1.0, 5, 6]), "single").heights, [1, 4])
    for call in (clustrs.hclust, clustrs.dist):
        with pytest.raises(ValueError, match=r"x\[:, None\]"):
            call(np.array([1.0, 5, 6, 9]))


def test_tiny_shapes():
    tree = clustrs.hclust(PATIENTS[:1])
    assert (tree.Z.shape, tree.order.tolist(), list(tree.cut(k=1))) == ((0, 4), [0], [0])
    assert (tree.to_newick(), len(tree.schedule()), repr(tree)[:10]) == (
        "patient1;",
        0,
        "<Tree of 1",
    )
    assert clustrs.dist(PATIENTS[:1]).square().tolist() == [[0]]
    for shape in [(0, 2), (3, 0)]:
        with pytest.raises(ValueError, match="empty"):
            clustrs.hclust(np.zeros(shape))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: clustrs.hclust(PATIENTS, "avg"), "'?avg.* unknown"),
        (lambda: clustrs.hclust(PATIENTS, "kmeans"), "kmeans.* unknown"),
        (lambda: clustrs.hclust(PATIENTS, of="cols"), "of must be"),
        (lambda: clustrs.hclust(PATIENTS, standardize="zscore"), "standardize"),
        (lambda: clustrs.hclust(PATIENTS, standardize=True), "standardize"),
        (lambda: clustrs.hclust(PATIENTS, missing="drop"), "missing must be"),
        (lambda: clustrs.hclust(PATIENTS, standardise="z"), "unexpected .*'standardise'"),
        (lambda: clustrs.hclust(PATIENTS, names="id"), "names='id' is not among"),
        (lambda: clustrs.hclust(PATIENTS, weights=[1, 0, 1, 1]), "row 'patient2' needs a positive"),
        (lambda: clustrs.hclust(clustrs.dist(PATIENTS), metric="pearson"), "metric= cannot apply"),
        (lambda: clustrs.hclust(np.array([[1j], [0]])), "real numbers"),
        (lambda: clustrs.hclust(PATIENTS).cut(), "either k or height"),
        (lambda: clustrs.hclust(PATIENTS).cut(k=-1), "from 1 to 4"),
        (lambda: clustrs.hclust(PATIENTS).cut(k=5), "from 1 to 4"),
        (lambda: clustrs.hclust(PATIENTS).cut(2.5), "pass height="),
        (lambda: clustrs.hclust(PATIENTS).cut(height=np.nan), "height"),
        (lambda: clustrs.hclust(PATIENTS).optimal_order(PATIENTS[1:]), "lack 'patient1'"),
        (lambda: clustrs.Tree([[0, 7, 1, 2]]), "linkage matrix"),
    ],
)
def test_bad_arguments_are_named(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call()


def test_cuts_give_exactly_k_groups():
    assert clustrs.hclust(np.arange(6.0)[:, None], "single").cut(k=3).k == 3
    inverted = clustrs.hclust([[0, 0], [10, 0], [5, 9.0]], "centroid")
    assert (list(inverted.cut(k=2)), inverted.cut(height=9.5).k) == ([0, 0, 1], 3)
    assert list(clustrs.hclust([[3.0], [1], [2], [3], [2]], "average").cut(k=4)) == [0, 1, 2, 0, 3]


def test_the_schedule():
    schedule = clustrs.hclust(PATIENTS, "average", "manhattan").schedule()
    expected = [[1, 3, 4, 3, 0, 0, 3], [2, 1, 2, 7, 0, 0, 3], [3, 1, 3, 26, 2, 1, 0]]
    assert_array_equal(schedule, expected)
    assert clustrs.hclust(PATIENTS).schedule(names=True)["cluster2"][0] == "patient4"


@pytest.mark.parametrize("metric", ["euclidean", "sqeuclidean"])
def test_wards_coefficient_is_the_sum_of_squares_so_far(metric):
    frame = pd.DataFrame(make("noise", 12))
    tree = clustrs.hclust(frame, "ward", metric)
    means = (frame.groupby(tree.cut(k).labels).transform("mean") for k in range(11, 0, -1))
    expected = [((frame - mean) ** 2).sum().sum() for mean in means]
    assert_allclose(tree.schedule()["coefficient"], expected)
    assert clustrs.hclust(PATIENTS, "centroid", metric).schedule()["coefficient"][
        0
    ] == pytest.approx(3)


def test_newick_quotes_what_a_reader_could_mistake():
    tree = clustrs.hclust(PATIENTS, "average", "manhattan")
    expected = "((patient3:1.5,patient4:1.5):11.5,(patient1:3.5,patient2:3.5):9.5);"
    assert tree.to_newick() == expected
    tree = clustrs.Tree(tree.Z, ["O'Hara (1)", "a_b", "株", "x:y,z;\n"])
    expected = "((株:3,'x:y,z; ':3)1:23,('O''Hara (1)':7,'a_b':7)2:19)3;"
    assert tree.to_newick(merge_labels=[1, 2, 3], full_heights=True) == expected


def test_a_deep_tree_is_exported_and_pickled():
    tree = pickle.loads(pickle.dumps(clustrs.hclust(np.arange(3000.0)[:, None] ** 2, "single")))
    assert len(re.findall(r"[(,]\d+:", tree.to_newick())) == 3000
    assert tree.schedule()["next_stage"].tolist() == [*range(2, 3000), 0]


def test_later_calls_remember_the_settings_but_not_the_data():
    frame = pd.DataFrame(make("mixture", 400, 25)).add_prefix("s")
    settings = {"of": "columns", "standardize": "z", "p": 3}
    tree = pickle.loads(pickle.dumps(clustrs.hclust(frame, "average", "minkowski", **settings)))
    assert len(pickle.dumps(tree)) < 4000
    distances = clustrs.dist(frame, "minkowski", **settings)
    expected, cophenetic = hierarchy.cophenet(tree.Z, distances.condensed)
    assert_array_equal(tree.cophenetic(), cophenetic)
    shuffled = frame.sample(frac=1, axis=1, random_state=0)
    for data in (frame, shuffled, distances, clustrs.dist(shuffled, "minkowski", **settings)):
        assert tree.cophenetic_correlation(data) == pytest.approx(expected, rel=1e-12)
    assert repr(tree).endswith("method='average', metric='minkowski', p=3, standardize='z'>")


def test_the_optimal_order():
    distances = clustrs.Distances([9.0, 5, 7, 6, 10, 4], list("abcd"))
    tree = clustrs.hclust(distances).optimal_order(distances)
    assert tree.order.tolist() in ([1, 2, 3, 0], [0, 3, 2, 1])
    assert tree.names == list("abcd")


def test_a_python_function_as_the_metric():
    tree = clustrs.hclust(PATIENTS, "average", lambda u, v: abs(u - v).sum())
    assert_array_equal(tree.heights, [3, 7, 26])
    assert_array_equal(squareform(clustrs.dist(PATIENTS, "manhattan"))[0], [0, 7, 24, 25])


def test_arrays_need_no_frame_library():
    program = (
        "import sys, clustrs; clustrs.hclust([[0], [1], [5]]).cut(k=2).names;"
        "assert not {'pandas', 'narwhals', 'scipy'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", program], check=True)
