"""What the heatmap draws, read back from its artists and its pixels."""

import io
import pickle

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import polars as pl
import pytest
from matplotlib.colors import to_rgb
from numpy.testing import assert_allclose, assert_array_equal
from pictures import assert_legible, closed_figures, links, meshes, pixels_at, texts  # noqa: F401
from scipy.cluster import hierarchy
from scipy.spatial.distance import pdist, squareform
from scipy.stats import zscore

import clustrs
from clustrs.plot import heatmap

PATIENTS = pd.DataFrame(
    [[11, 10, 1], [13, 13, 3], [2, 4, 10], [1, 3, 9]],
    [f"patient{number}" for number in range(1, 5)],
    ["IRX4", "OCT4", "PAX6"],
)


def table(rows=12, columns=7):
    values = np.random.default_rng(0).normal(size=(rows, columns))
    return pd.DataFrame(values, [f"g{i}" for i in range(rows)], [f"s{i}" for i in range(columns)])


def assert_shows(picture, frame):
    """The pixel where two labels cross has the colour of the value that they name."""
    ax = picture.ax
    expected = frame.loc[texts(ax.get_yticklabels()), texts(ax.get_xticklabels())].to_numpy(float)
    assert expected.shape == frame.shape
    assert_allclose(picture.values, expected, atol=1e-12)
    colors = picture.colorbar.mappable.to_rgba(expected)[..., :3]
    assert_allclose(pixels_at(ax, ax.get_xticks(), ax.get_yticks()), colors, atol=0.02)


def legend_colors(legend):
    fills = [patch.get_facecolor()[:3] for patch in legend.legend_handles]
    return dict(zip(texts(legend.get_texts()), fills, strict=True))


@pytest.mark.parametrize(("scale", "axis"), [(None, None), ("row", 1), ("column", 0)])
@pytest.mark.parametrize(("method", "metric"), [("complete", None), ("average", "correlation")])
def test_cells_are_scaled_and_in_scipys_order(scale, axis, method, metric):
    data = table() + 5
    picture = heatmap(data, scale=scale, method=method, metric=metric, split_rows=3, split_cols=2)
    if scale:
        data[:] = zscore(data.to_numpy(), axis=axis, ddof=1)
    for order, values in ((picture.row_order, data), (picture.col_order, data.T)):
        Z = hierarchy.linkage(values, method, metric or "euclidean")
        assert_array_equal(order, hierarchy.leaves_list(Z))
    assert_shows(picture, data)
    assert (picture.row_tree.names, picture.col_tree.of) == (list(data.index), "columns")
    assert (picture.colorbar.norm(0) == 0.5) == bool(scale)


def test_leaves_stand_beside_their_cells_across_gaps():
    picture = heatmap(table(), split_rows=4, split_cols=3, row_annotation=np.arange(12.0))
    ax = picture.ax
    for axes, tree, ticks, along, k in (
        (picture.row_tree_ax, picture.row_tree, ax.get_yticks(), 1, 4),
        (picture.col_tree_ax, picture.col_tree, ax.get_xticks(), 0, 3),
    ):
        corners, _ = links(axes)
        feet = corners[:, [0, 3]].reshape(-1, 2)
        heights = np.repeat(corners[:, 1, 1 - along], 2)
        is_leaf = feet[:, 1 - along] == 0
        leaves = axes.transData.transform(feet[is_leaf])[:, along]
        cells = ax.transData.transform(np.column_stack([ticks, ticks]))[:, along]
        nearest = abs(leaves[:, None] - cells).argmin(axis=0)
        assert_allclose(leaves[nearest], cells)
        first_merge = squareform(hierarchy.cophenet(tree.Z)) + np.diag([np.inf] * len(ticks))
        assert_allclose(heights[is_leaf][nearest], first_merge.min(axis=1)[tree.order])
        assert_array_equal(np.diff(ticks) > 1.01, np.diff(tree.cut(k).labels[tree.order]) != 0)


def test_distances_are_ordered_by_their_own_tree():
    distances = clustrs.dist(PATIENTS, "manhattan")
    picture = heatmap(distances, numbers=True)
    assert picture.row_tree.heights.tolist() == picture.col_tree.heights.tolist() == [3, 7, 28]
    assert " ".join(texts(picture.ax.texts)) == "0 3 24 27 3 0 25 28 24 25 0 7 27 28 7 0"
    assert [text.get_color() for text in picture.ax.texts[:4]] == ["white"] * 2 + ["black"] * 2
    assert picture.ax.bbox.width == pytest.approx(picture.ax.bbox.height)
    assert_legible(picture.figure)

    square = distances.to_pandas()
    one_tree = heatmap(square, metric="precomputed", row_tree=False, split_cols=2)
    assert one_tree.row_tree_ax is None and len(meshes(one_tree.ax)) == 4
    assert_array_equal(one_tree.row_order, picture.col_order)
    assert_shows(one_tree, square)
    with pytest.raises(ValueError, match="precomputed"):
        heatmap(square)
    assert_shows(heatmap(square, row_tree=False, col_tree=False), square)


def test_given_trees_are_matched_by_name():
    data = table()
    tree = clustrs.hclust(data.iloc[::-1], "average")
    Z = hierarchy.linkage(data.T, "single")
    picture = heatmap(data, row_tree=tree, col_tree=Z, split_rows=2)
    assert picture.row_tree is tree
    assert texts(picture.ax.get_yticklabels()) == [tree.names[leaf] for leaf in tree.order]
    assert_array_equal(picture.col_order, hierarchy.leaves_list(Z))
    assert (
        meshes(picture.ax)[0].get_array().shape[0] == tree.cut(2).sizes[tree.cut(2)[tree.order[0]]]
    )
    assert_shows(picture, data)


def test_without_trees_the_table_keeps_its_order():
    picture = heatmap(table(), row_tree=False, col_tree=None)
    assert (
        picture.row_tree is picture.col_tree is picture.row_tree_ax is picture.col_tree_ax is None
    )
    assert_array_equal(meshes(picture.ax)[0].get_array(), table())


def test_columns_may_have_their_own_metric():
    picture = heatmap(table(), metric="pearson", col_metric="manhattan", scale="row")
    expected = hierarchy.linkage(zscore(table(), axis=1, ddof=1).T, "complete", "cityblock")
    assert_allclose(picture.col_tree.Z, expected)
    correlation = picture.col_tree.cophenetic_correlation(table())
    assert correlation == pytest.approx(
        hierarchy.cophenet(expected, pdist(zscore(table(), axis=1, ddof=1).T, "cityblock"))[0]
    )


def test_optimal_order_is_the_shortest():
    picture = heatmap(clustrs.Distances([9, 5, 7, 6, 10, 4]), optimal_order=True)
    assert picture.row_order.tolist() in ([1, 2, 3, 0], [0, 3, 2, 1])
    data = table(30)
    expected = clustrs.hclust(data).optimal_order(data).order
    assert_array_equal(heatmap(data, optimal_order=True).row_order, expected)


def test_groups_split_the_rows_with_or_without_the_tree():
    data = table()
    tree = clustrs.hclust(data)
    assert heatmap(data, split_rows=tree.cut(3)).row_tree_ax is not None
    groups = pd.Series(list("abc") * 4, data.index)
    picture = heatmap(data, split_rows=groups.iloc[::-1])
    assert picture.row_tree_ax is None and len(meshes(picture.ax)) == 3
    assert picture.row_order.tolist() == sorted(tree.order, key=lambda row: row % 3)
    assert_shows(picture, data)


def test_annotations_follow_their_names_and_legends():
    data = table()
    meta = pd.DataFrame(
        {
            "class": ["ctl", "_case", "ctl", None, "$x$", "ctl", "_case", "unused"],
            "dose": pd.Categorical(["low", "high"] * 4, ["low", "mid", "high"]),
            "age": [30, 41, 52, 63, np.nan, 35, 47, 99],
        },
        [*data.columns, "other"],
    ).iloc[::-1]
    groups = clustrs.hclust(data.iloc[::-1]).cut(3)
    picture = heatmap(data, col_annotation=meta, row_annotation=groups, split_cols=2)
    legends = {legend.get_title().get_text(): legend_colors(legend) for legend in picture.legends}
    assert list(legends["class"]) == ["$x$", "_case", "ctl", "missing"]
    assert list(legends["dose"]) == ["low", "high"]
    assert len({*legends["class"].values(), *legends["dose"].values()}) == 6

    strips, shown = picture.col_annotation_ax, meta.loc[texts(picture.ax.get_xticklabels())]
    assert texts(strips.get_yticklabels()) == ["class", "dose", "age"]
    classes, doses, ages = pixels_at(strips, picture.ax.get_xticks(), strips.get_yticks())
    assert_allclose(classes, [legends["class"][c] for c in shown["class"].fillna("missing")])
    assert_allclose(doses, [legends["dose"][dose] for dose in shown["dose"]])
    *by_age, unknown = ages[np.argsort(shown["age"].to_numpy())]
    assert (np.diff(np.sum(by_age, axis=1)) < 0).all()
    assert_allclose(unknown, legends["class"]["missing"])

    clusters = groups.to_pandas()[texts(picture.ax.get_yticklabels())]
    drawn = pixels_at(picture.row_annotation_ax, [0.5], picture.ax.get_yticks())[:, 0]
    assert_allclose(drawn, [legends["cluster"][str(cluster)] for cluster in clusters])
    assert_legible(picture.figure)


KINDS = ["x", "y", "x", "y"]


@pytest.mark.parametrize(
    "annotation",
    [
        {"kind": KINDS},
        {"kind": np.array(KINDS)},
        {"kind": {"patient4": "y", "patient3": "x", "patient2": "y", "patient1": "x"}},
        {"kind": pl.Series(KINDS, dtype=pl.Categorical)},
        pd.Series(KINDS, PATIENTS.index, name="kind").iloc[::-1],
        pd.DataFrame({"kind": KINDS, "id": PATIENTS.index}).iloc[::-1].reset_index(drop=True),
        pl.DataFrame({"id": list(PATIENTS.index), "kind": KINDS}).reverse(),
    ],
)
def test_annotations_in_any_form_take_chosen_colors(annotation):
    colors = {"kind": {"x": "red", "y": "blue"}}
    picture = heatmap(PATIENTS, row_tree=False, row_annotation=annotation, annotation_colors=colors)
    drawn = pixels_at(picture.row_annotation_ax, [0.5], picture.ax.get_yticks())[:, 0]
    assert_allclose(drawn, [to_rgb("red"), to_rgb("blue")] * 2)
    assert texts(picture.row_annotation_ax.get_xticklabels()) == ["kind"]


@pytest.mark.parametrize(
    ("values", "levels"),
    [
        (pd.Series(["ctl", "case", "ctl", "ctl"]), ["case", "ctl"]),
        ([True, False, True, True], ["False", "True"]),
        (pd.Index(KINDS), ["x", "y"]),
        ([1, 2, 2, 1], ["1", "2"]),
        ([1.0, 2.0, np.nan, 1.0], ["1", "2", "missing"]),
        ([1, 2, 3, 4], None),
        ([40, 50, 40, 50], None),
    ],
)
def test_categories_get_a_legend_and_numbers_a_bar(values, levels):
    picture = heatmap(PATIENTS.to_numpy(), row_annotation=values)
    assert [texts(legend.get_texts()) for legend in picture.legends] == [levels] * bool(levels)
    assert len(picture.figure.axes) == 5 + (levels is None)


def test_an_annotation_on_both_axes_has_one_legend():
    kinds = pd.Series(KINDS, PATIENTS.index, name="kind")
    picture = heatmap(clustrs.dist(PATIENTS), row_annotation=kinds, col_annotation=kinds)
    assert len(picture.legends) == 1


def test_missing_cells_have_their_own_color():
    data = table().astype("Float64")
    data.iloc[2, 3] = data.iloc[5, 0] = None
    picture = heatmap(data, numbers=".1f")
    assert len(picture.ax.texts) == data.size - 2
    assert_array_equal(picture.row_tree.Z, clustrs.hclust(data).Z)
    picture = heatmap(data)
    assert_shows(picture, data.astype(float))
    grey = legend_colors(picture.legends[0])["missing"]
    assert_allclose(picture.colorbar.mappable.to_rgba(np.array([np.nan]))[0, :3], grey)
    assert abs(picture.colorbar.cmap(np.arange(256))[:, :3] - grey).max(axis=1).min() > 0.1


def test_a_constant_row_scales_to_zero():
    data = np.array([[1, 2, 4], [4, 2, 1], [0.1, 0.1, 0.1]])
    picture = heatmap(data, scale="row")
    assert picture.values[picture.row_order == 2].tolist() == [[0, 0, 0]]
    with pytest.raises(ValueError, match="row 2"):
        heatmap(data, scale="row", metric="pearson")


@pytest.mark.parametrize(
    ("options", "low", "middle", "high", "extend"),
    [
        ({}, 1, 7, 13, "neither"),
        ({"vmax": 9}, 1, 5, 9, "max"),
        ({"center": 10}, 1, 10, 19, "neither"),
        ({"center": 4, "vmin": 2, "vmax": 12}, 2, 4, 12, "both"),
        ({"scale": "row", "vmax": 3}, -3, 0, 3, "neither"),
    ],
)
def test_color_limits(options, low, middle, high, extend):
    bar = heatmap(PATIENTS, **options).colorbar
    assert_allclose(bar.norm([low, middle, high]), [0, 0.5, 1])
    assert bar.extend == extend


def test_one_outlier_does_not_bleach_a_large_table():
    data = table(300, 40).to_numpy(copy=True)
    data[0, 0] = 1000
    bar = heatmap(data).colorbar
    assert 2 < bar.vmax == -bar.vmin < 3 and bar.extend == "both"
    sparse = np.zeros((300, 40))
    sparse[0, 0] = 7
    assert heatmap(sparse).colorbar.vmax == 7


def test_a_pixel_is_the_mean_of_its_rows_and_columns_stay_sharp():
    data = np.tile([[0, 0, 1, np.nan], [1, 0, 1, np.nan]], (10_000, 1))
    data[::7, 2] = np.nan
    stripes = ["a"] * 10_000 + ["b"] * 10_000
    picture = heatmap(data, row_tree=False, col_tree=False, row_annotation=stripes)
    drawn = pixels_at(picture.ax, [0.95, 1.05, 2.05, 3.05], np.linspace(100, 19_900, 50))
    expected = picture.colorbar.mappable.to_rgba(np.array([0.5, 0, 1, np.nan]))[:, :3]
    assert_allclose(drawn, np.broadcast_to(expected, drawn.shape), atol=0.04)
    strip = pixels_at(picture.row_annotation_ax, [0.5], [9_900, 10_100])[:, 0]
    assert_allclose(strip, list(legend_colors(picture.legends[1]).values()), atol=0.01)
    assert picture.ax.get_ylabel() == "20,000 rows"
    for kind in ("svg", "pdf"):
        file = io.BytesIO()
        picture.savefig(file, format=kind)
        assert file.tell() < 300_000


@pytest.mark.parametrize(
    ("data", "method"), [(np.zeros((1500, 2)), "ward"), (np.arange(1500.0)[:, None] ** 2, "single")]
)
def test_a_chained_tree_is_drawn_whole(data, method):
    picture = heatmap(data, method=method)
    assert len(links(picture.row_tree_ax)[0]) == 1499
    assert_legible(pickle.loads(pickle.dumps(picture.figure)))


def test_chosen_labels_point_at_their_rows():
    data = table(1000, 3)
    chosen = data.index[clustrs.hclust(data).order[[0, 1, 2, 500, 501, 998, 999]]]
    picture = heatmap(data, row_labels=chosen[::-1], col_labels=["s1"])
    assert texts(picture.ax.get_yticklabels()) == list(chosen)
    leaders = np.array(picture.ax.collections[-2].get_segments())
    assert_allclose(leaders[:, 0, 1], [0.5, 1.5, 2.5, 500.5, 501.5, 998.5, 999.5])
    assert_allclose(leaders[:, -1, 1], picture.ax.get_yticks())
    assert_legible(picture.figure)


LONG = table(5, 4).rename(index=lambda n: f"${n}_$ " + "Wide gene " * 30, columns=lambda n: n * 30)
LAYOUTS = {
    "fifty rows": (table(50, 38), {"col_annotation": {"class": list("ab") * 19}}),
    "one row": (table(1, 9), {"col_annotation": {"a": range(9), "b": list("xyz") * 3}}),
    "one column": (table(9, 1), {"scale": "row", "title": "A title far wider than the one column"}),
    "one cell": (table(1, 1), {"numbers": True, "optimal_order": True}),
    "long names": (LONG, {"row_annotation": {"$a_$ " * 9: list("abcde")}, "title": "$\\nope$"}),
    "many categories": (table(90, 3), {"row_annotation": {"id": [f"n{i}" for i in range(90)]}}),
    "many tracks": (table(4, 5), {"col_annotation": table(7, 5).T, "numbers": True}),
    "every name": (table(220, 2), {"row_labels": True, "col_labels": False}),
    "huge values": (table(5, 5) * 1e160, {"numbers": True}),
    "offset values": (table(5, 5) + 1e9, {}),
    "large font": (table(), {"fontsize": 16, "numbers": True, "split_cols": 7}),
    "wrapped title": (table(), {"figsize": (3, 4), "title": "A title that is far too long " * 2}),
    "given size": (table(40, 20), {"figsize": (4, 5), "col_annotation": list("ab") * 10}),
}


@pytest.mark.parametrize("case", LAYOUTS)
def test_labels_are_all_there_inside_the_figure_and_apart(case):
    data, options = LAYOUTS[case]
    picture = heatmap(data, **options)
    assert len(picture.ax.get_yticklabels()) == len(data)
    assert_legible(picture.figure)
    if "figsize" in options:
        assert tuple(picture.figure.get_size_inches()) == options["figsize"]


def test_names_that_cannot_fit_are_counted():
    picture = heatmap(table(150), figsize=(4, 4))
    assert (picture.ax.get_yticklabels(), picture.ax.get_ylabel()) == ([], "150 rows")


def test_real_tables(shared):
    golub, samples = shared("data/golub.csv"), shared("data/golub_samples.csv")
    top = golub.loc[golub.var(axis=1).nlargest(50).index]
    picture = heatmap(top, scale="row", col_annotation=samples, split_cols=2)
    assert texts(picture.legends[0].get_texts()) == ["ALL", "AML"]
    assert_shows(picture, top.sub(top.mean(axis=1), axis=0).div(top.std(axis=1), axis=0))
    assert_legible(picture.figure, dpi=300)
    lung = heatmap(shared("data/lung.csv"))
    assert np.isnan(lung.values).sum() == 1595 and len(lung.ax.get_xticklabels()) == 73
    assert_legible(lung.figure)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"row_annotation": pd.Series(list("rgbk"))}, "lack 'patient1', 'patient2'"),
        ({"col_annotation": pd.Series([1, 2], ["IRX4", "PAX6"])}, "col_annotation lack 'OCT4'"),
        ({"row_annotation": ["a", "b"]}, "number 2, but 4"),
        ({"row_annotation": "IRX4"}, "must be a Series"),
        ({"row_annotation": [1, 2, 3, np.inf]}, "infinite"),
        ({"row_annotation": {"k": KINDS}, "annotation_colors": {"k": {"x": "r"}}}, "for 'y'"),
        ({"row_annotation": {"k": KINDS}, "annotation_colors": {"k": "Reds"}}, "has categories"),
        ({"annotation_colors": {"k": "Reds"}}, "names 'k'"),
        ({"scale": "rows"}, "scale must be one of"),
        ({"method": "nonsense"}, "nonsense"),
        ({"count_sort": "nonsense"}, "unexpected keyword"),
        ({"split_rows": 5}, "from 1 to 4"),
        ({"split_rows": 1.5}, "from 1 to 4"),
        ({"split_cols": 2, "col_tree": False}, "col_tree is off"),
        ({"col_tree": clustrs.Tree([[0, 1, 1, 2]])}, "2 leaves, but 3"),
        ({"col_tree": clustrs.Tree([[0, 1, 1, 2], [2, 3, 2, 3]], list("abc"))}, "lack 'a'"),
        ({"row_tree": "yes"}, "must be a Tree"),
        ({"row_labels": ["nobody"]}, "no 'nobody'"),
        ({"numbers": "%d"}, "such as '.1f'"),
        ({"vmin": 5, "vmax": 2}, "below vmax"),
        ({"figsize": (1, 1)}, "no room"),
        ({"fontsize": 0}, "fontsize"),
    ],
)
def test_bad_options_are_named_and_leave_no_figure(options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        heatmap(PATIENTS, **options)
    assert not plt.get_fignums()


def test_bad_tables_are_named():
    with pytest.raises(ValueError, match="row 'patient2', column 'IRX4' is infinite"):
        heatmap(PATIENTS.replace(13, np.inf), row_tree=False, col_tree=False)
    with pytest.raises(ValueError, match="column 'b'"):
        heatmap(pd.DataFrame({"a": [1, 2, 4], "b": [5, 5, 5], "c": [3, 1, 0]}), metric="pearson")
    with pytest.raises(ValueError, match="these are distances"):
        heatmap(clustrs.dist(PATIENTS), scale="row")
    with pytest.raises(ValueError, match="same order on both axes"):
        heatmap(clustrs.dist(PATIENTS), split_rows=2, split_cols=3)
    with pytest.raises(ValueError, match="up to 5,000 cells"):
        heatmap(table(100, 60), numbers=True)
