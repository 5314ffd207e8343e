"""What the dendrogram and the plots of groups and scores draw."""

import io
import runpy
from pathlib import Path

import matplotlib
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from matplotlib.colors import to_hex
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal
from pictures import assert_legible, closed_figures, links, texts  # noqa: F401
from scipy.cluster import hierarchy
from scipy.stats import zscore
from sklearn.datasets import load_wine
from sklearn.metrics import silhouette_samples

import clustrs
from clustrs import plot

ROOT = Path(__file__).resolve().parents[2]
WINE = load_wine(as_frame=True).data.iloc[::6].rename(index="wine {}".format)
ODD = pd.DataFrame(
    np.random.default_rng(0).normal(size=(6, 3)),
    [f"$\\no_{i}$ " + "a long name " * 2 * i for i in range(6)],
    ["_first", "$\\second$", "a third variable, with a name that goes on and on"],
)
ODD_GROUPS = ["_a", "$\\b$ and a group with a long name as well"] * 3


def tip_colors(axes):
    """From left to right, for a tree whose root is on top."""
    corners, colors = links(axes)
    feet = corners[:, [0, 3]].reshape(-1, 2)
    on_ground = feet[:, 1] == 0
    return np.repeat(colors, 2)[on_ground][np.argsort(feet[on_ground, 0])]


@pytest.mark.parametrize("orientation", ["top", "bottom", "left", "right"])
def test_dendrogram_has_scipys_links_and_names(orientation):
    tree = clustrs.hclust(WINE, "average")
    axes = plot.dendrogram(tree, orientation=orientation)
    expected = hierarchy.dendrogram(tree.Z, no_plot=True, labels=tree.names)
    upright = orientation in ("top", "bottom")
    corners, _ = links(axes)
    assert_allclose(corners[..., 1 - upright] * 10, expected["icoord"])
    assert_allclose(corners[..., int(upright)], expected["dcoord"])
    names = (axes.xaxis if upright else axes.yaxis).get_ticklabels()
    assert texts(names) == expected["ivl"]
    assert_legible(axes.figure)
    root = axes.transData.transform(corners[-1, 1])[int(upright)]
    name = names[0].get_window_extent().p0[int(upright)]
    assert (root > name) == (orientation in ("top", "right"))


@pytest.mark.parametrize("method", ["ward", "single", "centroid"])
@pytest.mark.parametrize("k", [1, 4, 12, 13, 30])
def test_colors_change_exactly_where_clusters_do(method, k):
    tree = clustrs.hclust(WINE, method, standardize="z")
    colors, labels = tip_colors(plot.dendrogram(tree, k)), tree.cut(k).labels[tree.order]
    assert_array_equal(colors[1:] != colors[:-1], np.diff(labels) != 0)
    assert len(set(colors)) == min(k, 12)


def test_twelve_clusters_below_a_height_have_twelve_colors():
    points = (np.repeat(np.arange(12) * 100.0, 2) + np.tile([0, 1], 12))[:, None]
    axes = plot.dendrogram(hierarchy.linkage(points), height=5)
    corners, colors = links(axes)
    below = corners[:, 1, 1] < 5
    assert len(set(colors[below])) == 12 and len(set(colors[~below]) - set(colors[below])) == 1
    assert axes.lines[0].get_ydata()[0] == 5


def test_a_group_has_one_color_in_every_plot():
    tree = clustrs.hclust(WINE, "ward")
    groups = tree.cut(3)
    by_row = tip_colors(plot.dendrogram(tree, 3))[np.argsort(tree.order)]
    dots = plot.pairs(WINE.iloc[:, :2], groups).axes[1].collections[0]
    assert [to_hex(color) for color in dots.get_facecolor()] == list(by_row)
    by_group = [by_row[groups.labels == group][0] for group in range(3)]
    panels = plot.profiles(WINE, groups).axes
    assert [to_hex(axes.collections[0].get_color()[0]) for axes in panels] == by_group
    bars = plot.silhouette(clustrs.silhouette(WINE, groups)).containers
    assert [to_hex(some[0].get_facecolor()) for some in bars] == by_group


def test_truncation_counts_the_folded_leaves():
    tree = clustrs.hclust(WINE, "single")
    axes = plot.dendrogram(tree, 3, truncate=8)
    expected = hierarchy.dendrogram(tree.Z, 8, "lastp", no_plot=True, labels=tree.names)
    assert texts(axes.get_xticklabels()) == expected["ivl"]
    assert len(set(tip_colors(axes))) == 3


def test_deep_flat_and_tiny_trees():
    chain = plot.dendrogram(clustrs.hclust(np.arange(1500.0)[:, None] ** 2, "single"))
    assert len(tip_colors(chain)) == 1500 and chain.get_xlabel() == "1,500 rows"
    flat = plot.dendrogram(clustrs.hclust(np.zeros((1500, 2)), "ward"))
    assert len(links(flat)[0]) == 1499
    alone = plot.dendrogram(clustrs.hclust(WINE[:1]), k=1)
    assert texts(alone.get_xticklabels()) == ["wine 0"]
    tall = plot.dendrogram(clustrs.hclust(WINE * 1e9), orientation="bottom")
    for axes in (chain, flat, alone, tall):
        assert_legible(axes.figure)


@pytest.mark.parametrize("orientation", ["top", "left"])
def test_support_stands_at_its_own_merge(orientation):
    result = clustrs.bootstrap(WINE, "average", standardize="z", n_boot=100)
    axes = plot.dendrogram(result, support="both", orientation=orientation)
    drawn = sorted((mark.xy[orientation == "top"], mark.get_text()) for mark in axes.texts)
    values = zip(result.tree.heights, result.au * 100, result.bp * 100, strict=True)
    assert drawn == [(height, f"{au:.0f}/{bp:.0f}") for height, au, bp in values][:-1]
    assert_legible(axes.figure)
    strong = plot.dendrogram(result, min_support=0.9, orientation=orientation)
    assert len(strong.texts) == (result.au[:-1] >= 0.9).sum() > 0


def test_support_that_has_no_room_is_counted():
    result = clustrs.bootstrap(WINE, n_boot=20, scales=[1])
    axes = plot.dendrogram(result, ax=plt.figure(figsize=(1.5, 1)).gca())
    assert axes.get_title("right") == f"BP support (%); no room for {28 - len(axes.texts)}"


def test_profiles_show_each_row_and_the_mean():
    data = WINE.copy()
    data.iloc[0, 1] = np.nan
    groups = clustrs.hclust(data, "ward", standardize="z").cut(3)
    figure = plot.profiles(data.iloc[::-1], groups)
    scaled = ((data - data.mean()) / data.std()).iloc[::-1]
    for group, axes in enumerate(figure.axes):
        rows = scaled[scaled.index.isin(groups.members(group))]
        assert axes.get_title() == f"Cluster {group} (n = {len(rows)})"
        assert_allclose([line.vertices[:, 1] for line in axes.collections[0].get_paths()], rows)
        assert_allclose(axes.lines[0].get_ydata(), rows.mean(), atol=1e-12)
        assert axes.get_ylim()[0] < scaled.min().min() < scaled.max().max() < axes.get_ylim()[1]
    assert texts(figure.axes[-1].get_xticklabels()) == list(data.columns)
    assert_legible(figure)


def test_profiles_of_columns_scale_the_tables_own_rows():
    groups = clustrs.hclust(WINE, of="columns").cut(1)
    lines = plot.profiles(WINE, groups, scale="row").axes[0].collections[0].get_paths()
    assert_allclose([line.vertices[:, 1] for line in lines], zscore(WINE, axis=1, ddof=1).T)


def test_pairs_put_each_variable_on_its_own_axis():
    data = WINE[["alcohol", "hue", "proline"]]
    kinds = pd.Series(list("xyz") * 10, data.index, name="kind")
    figure = plot.pairs(data, kinds.iloc[::-1])
    grid, legend = np.reshape(figure.axes, (3, 3)), figure.legends[0]
    color = {t: h.get_color() for t, h in zip("xyz", legend.legend_handles, strict=True)}
    assert (legend.get_title().get_text(), texts(legend.get_texts())) == ("kind", list("xyz"))
    for (row, column), axes in np.ndenumerate(grid):
        if row != column:
            dots = axes.collections[0]
            assert_array_equal(dots.get_offsets(), data.iloc[:, [column, row]])
            assert [to_hex(fill) for fill in dots.get_facecolor()] == [color[k] for k in kinds]
    tops, edges, _ = grid[1, 1].patches[-1].get_data()
    counts = np.histogram(data["hue"], edges)[0]
    assert_allclose(tops / tops.max(), counts / counts.max())
    assert [axes.get_xlabel() for axes in grid[-1]] == list(data.columns)
    assert [axes.get_ylabel() for axes in grid[:, 0]] == list(data.columns)
    assert_legible(figure)
    assert not plot.pairs(data[["hue"]]).legends


def test_silhouette_bars_are_sorted_within_groups():
    groups = clustrs.hclust(WINE).cut(3)
    axes = plot.silhouette(clustrs.silhouette(WINE, groups))
    widths = pd.DataFrame(
        {"group": groups.labels, "width": silhouette_samples(WINE, groups.labels)}
    )
    expected = widths.set_index(WINE.index).sort_values(["group", "width"], ascending=[True, False])
    assert texts(axes.get_yticklabels()) == list(expected.index)
    assert_allclose([bar.get_width() for bar in axes.patches], expected["width"])
    assert_allclose([bar.get_center()[1] for bar in axes.patches], axes.get_yticks())
    assert axes.lines[1].get_xdata()[0] == pytest.approx(expected["width"].mean())
    assert_legible(axes.figure)


def test_silhouette_leaves_room_for_tiny_groups():
    points = np.random.default_rng(0).normal(size=(2000, 2))
    result = clustrs.silhouette(points, np.minimum(np.arange(2000), 20))
    axes = plot.silhouette(result)
    assert len(axes.collections) == 21
    outline = axes.collections[-1].get_paths()[0].vertices[:, 0]
    assert set(outline) == {0, *result.widths[20:]}
    assert_legible(axes.figure)


def test_choose_k_draws_each_score_that_exists():
    report = clustrs.choose_k(WINE, [5, 2, 3, 4, 1])
    figure = plot.choose_k(report)
    for axes, column in zip(figure.axes, report, strict=True):
        assert_array_equal(axes.lines[0].get_xydata(), report[column].sort_index().reset_index())
    assert figure.axes[0].lines[1].get_xdata() == report["silhouette"].idxmax()
    assert_legible(figure)
    assert len(plot.choose_k(clustrs.choose_k(clustrs.dist(WINE))).axes) == 2
    assert "squares" in plot.choose_k(report, "within_ss").axes[0].get_ylabel()


def test_given_axes_are_used_without_pyplot():
    figure, tree = Figure((12, 4), layout="constrained"), clustrs.hclust(WINE)
    first, second, third = figure.subplots(1, 3)
    assert plot.dendrogram(tree, ax=first) is first and first.collections
    assert plot.silhouette(clustrs.silhouette(WINE, tree.cut(2)), ax=second) is second
    assert plot.choose_k(clustrs.choose_k(WINE), ax=third) is figure and third.lines
    assert not plt.get_fignums()


PLOTS = {
    "heatmap": lambda: plot.heatmap(ODD, row_annotation={"$\\t$": ODD_GROUPS}, numbers=True),
    "dendrogram": lambda: plot.dendrogram(clustrs.hclust(ODD), 2),
    "profiles": lambda: plot.profiles(ODD, ODD_GROUPS),
    "pairs": lambda: plot.pairs(ODD, ODD_GROUPS),
    "silhouette": lambda: plot.silhouette(clustrs.silhouette(ODD, ODD_GROUPS)),
    "choose_k": lambda: plot.choose_k(clustrs.choose_k(ODD)),
}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", PLOTS)
def test_odd_names_stay_text_in_every_format_and_settings_stay_put(name, monkeypatch):
    monkeypatch.setattr(plt, "show", pytest.fail)
    settings = {"svg.fonttype": "none", "figure.autolayout": True, "axes.grid": True}
    with matplotlib.rc_context({**settings, "font.size": 20}):
        before = dict(matplotlib.rcParams)
        figure, svg = PLOTS[name]().figure, io.StringIO()
        assert dict(matplotlib.rcParams) == before
        assert_legible(figure)
        figure.savefig(io.BytesIO(), format="pdf")
        figure.savefig(svg, format="svg")
    assert ("$\\" in svg.getvalue()) == (name != "choose_k")


@pytest.mark.parametrize(
    ("draw", "message"),
    [
        (lambda tree: plot.dendrogram(tree, orientation="up"), "orientation must be one of"),
        (lambda tree: plot.dendrogram(tree, count_sort="nonsense"), "count_sort"),
        (lambda tree: plot.dendrogram(tree, 0), "k must be from 1 to 30"),
        (lambda tree: plot.dendrogram(tree, 2, height=1), "either k or height"),
        (lambda tree: plot.dendrogram(tree, truncate=-1), "truncate must be"),
        (lambda tree: plot.dendrogram(tree, labels=["a"]), "to rename"),
        (lambda tree: plot.dendrogram(tree, support="au"), "result of bootstrap"),
        (lambda tree: plot.dendrogram(WINE), "must be a Tree"),
        (lambda tree: plot.profiles(WINE, tree), "pass a cut"),
        (lambda tree: plot.profiles(WINE, [0, 1]), "number 2, but 30"),
        (lambda tree: plot.profiles(np.eye(101), range(101)), "at most 100 panels"),
        (lambda tree: plot.pairs(WINE, tree.cut(2)), "at most 12"),
        (lambda tree: plot.silhouette(tree.cut(2)), "clustrs.silhouette"),
        (lambda tree: plot.choose_k(WINE), "clustrs.choose_k"),
        (lambda tree: plot.choose_k(clustrs.choose_k(WINE), "gap"), "score must be one of"),
    ],
)
def test_bad_arguments_are_named_and_leave_no_figure(draw, message):
    with pytest.raises((ValueError, TypeError), match=message):
        draw(clustrs.hclust(WINE))
    assert not plt.get_fignums()


def test_the_gallery_is_what_its_script_writes(tmp_path):
    runpy.run_path(str(ROOT / "examples" / "gallery.py"))["main"](tmp_path)
    docs = ROOT / "docs"
    assert (tmp_path / "gallery.md").read_text("utf-8") == (docs / "gallery.md").read_text("utf-8")
    pictures = [path.relative_to(tmp_path) for path in tmp_path.glob("images/*.png")]
    assert len(pictures) == 9 and all((docs / path).exists() for path in pictures)
