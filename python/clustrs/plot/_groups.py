"""The table itself, group by group: profiles and a scatterplot matrix."""

import math
import textwrap
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.colors import to_rgba_array
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patheffects import withStroke
from matplotlib.ticker import MaxNLocator
from numpy.typing import ArrayLike, NDArray

from clustrs._tables.labels import Labels, read_labels
from clustrs._tables.partition import Partition
from clustrs._tables.recipe import Recipe, Standardize
from clustrs._tables.scaling import standardized
from clustrs._tables.table import Of, Table, TableLike
from clustrs.plot import _text as text
from clustrs.plot._canvas import (
    INCH,
    MOST_VECTOR_MARKS,
    add_legend,
    keep_spines,
    new_figure,
    size_of,
)
from clustrs.plot._colors import INK, group_colors, value_range
from clustrs.plot._sides import Scale, refuse_infinity, scaled

_MOST_PANELS = 100
_MOST_PAIRED = 12
_MOST_NAMED_VARIABLES = 80


@dataclass(frozen=True, eq=False)
class Group:
    name: str
    # The name, or ``Cluster 3`` for one that is only a number.
    title: str
    members: NDArray[np.intp]
    color: str


def groups_of(labels: Labels) -> list[Group]:
    """The groups that have members. A partition's have the same colours in every plot."""
    by_group = np.argsort(labels.codes, kind="stable")
    codes, starts = np.unique(labels.codes[by_group], return_index=True)
    colors = group_colors(len(labels.groups))
    names = map(text.label, labels.groups[codes])
    prefix = "Cluster " if labels.groups.dtype.kind in "iu" else ""
    return [
        Group(name, prefix + name, members, colors[code])
        for code, name, members in zip(codes, names, np.split(by_group, starts[1:]), strict=True)
    ]


def profiles(
    table: TableLike,
    partition: Partition | ArrayLike,
    *,
    scale: Scale = None,
    of: Of | None = None,
    names: Any = None,
    standardize: Standardize | Literal[False] | None = None,
) -> Figure:
    """Draw each row as a line across the columns, in one panel for each cluster, with its mean.

    Parameters
    ----------
    table : array or frame
        A missing cell breaks its line, and is left out of the mean.
    partition, of, names, standardize
        As for ``clustrs.silhouette``: by default the table is read and standardised as it was
        for the partition. There may be up to 100 groups.
    scale : {"row", "column"}, optional
        Draws z-scores of the table's rows or columns. Scaled rows show the shapes that the
        correlation metrics compare.

    Examples
    --------
    >>> figure = profiles([[1, 2, 3], [2, 3, 5], [9, 4, 1]], [0, 0, 1])
    >>> [axes.get_title() for axes in figure.axes]
    ['Cluster 0 (n = 2)', 'Cluster 1 (n = 1)']
    """
    data, labels, how = _read(table, partition, of, names, standardize)
    across: dict[Any, Scale] = {"row": "column", "column": "row"} if data.of == "columns" else {}
    data = scaled(standardized(data, how), across.get(scale, scale))
    groups, count = groups_of(labels), len(data.variables)
    if len(groups) > _MOST_PANELS:
        raise ValueError(
            f"the labels form {len(groups):,} groups, but at most {_MOST_PANELS} panels can be "
            "read; draw the rows of some groups, or a heatmap"
        )
    variables = text.labels_of(data.variables, range(count * (count <= _MOST_NAMED_VARIABLES)))
    size = 8.0 if count <= 20 else 6.0
    titles = [f"{textwrap.fill(g.title, 30)} (n = {len(g.members):,})" for g in groups]
    title_lines = [line for title in titles for line in title.split("\n")]
    width = max(160, (len(variables) or 40) * size * text.LEADING + 8)
    width = max(width, text.widest(title_lines, text.FONT_SIZE))
    name_width = text.widest(variables, size)
    turned = name_width + 6 > width / count
    wide = min(len(groups), max(int(620 / width), round(math.sqrt(len(groups) * 160 / width)), 1))
    high = math.ceil(len(groups) / wide)
    wide = math.ceil(len(groups) / high)
    # Names stand under the last panel of each column, which may be in either of the last two rows.
    name_depth = (name_width if turned else 12) * (1 + bool(len(groups) % wide))
    title_depth = 12 * max(title.count("\n") for title in titles)
    figure = new_figure(wide * (width + 10) + 55, high * (135 + title_depth) + name_depth + 10)

    for index, (group, title) in enumerate(zip(groups, titles, strict=True)):
        axes = figure.add_subplot(high, wide, index + 1, sharey=figure.axes[0] if index else None)
        keep_spines(axes, "left", "bottom")
        _draw_profiles(axes, data.values[group.members], group.color)
        axes.set_title(title, size=text.FONT_SIZE, **text.PLAIN)
        axes.set_xlim(-0.5, count - 0.5)
        shown = variables if index + wide >= len(groups) else []
        text.name_ticks(axes.xaxis, range(len(shown)), shown, size, upright=turned)
        axes.tick_params(labelleft=index % wide == 0)
        if not variables and index + wide >= len(groups):
            other = "columns" if data.of == "rows" else "rows"
            axes.set_xlabel(text.counted(count, other), size=text.FONT_SIZE)
        if index % wide == 0:
            unit = "Standardised value" if how else "Value"
            unit = f"{scale.title()} z-score" if scale and scale != "none" else unit
            axes.set_ylabel(unit, size=text.FONT_SIZE)
    return figure


def _draw_profiles(axes: Axes, values: NDArray[Any], color: str) -> None:
    places = np.broadcast_to(np.arange(values.shape[1]), values.shape)
    opacity = min(0.8, max(0.02, 6 / len(values) ** 0.75))
    style: dict[str, Any] = {"alpha": opacity, "rasterized": values.size > MOST_VECTOR_MARKS}
    lines = list(np.dstack([places, values]))
    axes.add_collection(LineCollection(lines, colors=color, linewidths=0.8, **style), autolim=False)
    present = ~np.isnan(values)
    # A value with no neighbour is on no line.
    beside = np.pad(present, ((0, 0), (1, 1)))
    alone = present & ~beside[:, :-2] & ~beside[:, 2:]
    axes.scatter(places[alone], values[alone], s=6, color=color, linewidths=0, **style)
    axes.update_datalim([(0, end) for end in value_range(values)])
    counts = present.sum(axis=0)
    mean = np.nansum(values, axis=0, dtype=np.float64) / np.where(counts, counts, np.nan)
    marker = "o" if len(mean) <= 20 else ""
    (line,) = axes.plot(mean, color=INK, linewidth=1.4, marker=marker, markersize=3, label="mean")
    line.set_path_effects([withStroke(linewidth=2.6, foreground="white")])


def pairs(
    table: TableLike,
    partition: Partition | ArrayLike | None = None,
    *,
    of: Of | None = None,
    names: Any = None,
) -> Figure:
    """Draw each variable against each other, in its own units, coloured by group.

    The diagonal has each variable's histogram, stacked by group.

    Parameters
    ----------
    table : array or frame
        Of up to 12 variables. A point is left out of the panels in which it has a missing cell.
    partition, of, names
        As for ``clustrs.silhouette``. Without a partition, all points have one colour.

    Examples
    --------
    >>> len(pairs([[1, 2], [2, 3], [9, 4]], ["a", "a", "b"]).axes)
    4
    """
    if partition is None:
        data = Recipe().updated(None, {}, of=of, names=names).read(table, names)
        refuse_infinity(data)
        labels = read_labels(np.zeros(len(data.observations), np.intp))
    else:
        data, labels, _ = _read(table, partition, of, names, False)
    values, count, groups = data.values, len(data.variables), groups_of(labels)
    if count > _MOST_PAIRED:
        raise ValueError(
            f"the table has {count} variables, but at most {_MOST_PAIRED} can be read in pairs; "
            "choose some, such as those with the largest F in anova(table, partition)"
        )
    variables = [textwrap.fill(name, 18) for name in text.labels_of(data.variables, range(count))]
    side = count * (110 if count <= 4 else 95) + 45 + 11 * max(v.count("\n") for v in variables)
    figure = new_figure(side, side)
    grid = figure.subplots(count, count, sharex="col", sharey="row", squeeze=False)
    colors = to_rgba_array(group_colors(len(labels.groups)))[labels.codes]
    dots: dict[str, Any] = {
        "s": min(30, max(1.5, 130 / math.sqrt(len(values)))),
        "alpha": 0.8 if len(values) < 2000 else 0.5,
        "linewidths": 0,
        "rasterized": len(values) * count * (count - 1) > MOST_VECTOR_MARKS,
    }
    for (row, column), axes in np.ndenumerate(grid):
        keep_spines(axes, "left", "bottom")
        if row == column:
            _draw_histograms(axes, values[:, column], groups)
        else:
            axes.scatter(values[:, column], values[:, row], c=colors, **dots)
    for index, name in enumerate(variables):
        low, high = value_range(values[:, index])
        margin = 0.08 * (high - low) or max(0.5, abs(low) * 1e-3)
        # Numbers of many digits need more room.
        short = high - low >= 0.5 and max(-low, high) < 1000
        for axis in (grid[-1, index].xaxis, grid[index, 0].yaxis):
            axis.set_label_text(name, size=text.FONT_SIZE, **text.PLAIN)
            axis.set_major_locator(MaxNLocator(5 if short else 2, steps=[1, 2, 5, 10]))
            axis.get_offset_text().set_size(text.FONT_SIZE - 2)
        limits = (low - margin, high + margin)
        grid[index, index].set(xlim=limits, ylim=limits)
    figure.align_labels()

    if partition is not None:
        handles = [Line2D([], [], color=g.color, marker="o", linestyle="") for g in groups]
        title = text.label(getattr(partition, "name", None) or "cluster")
        legend = add_legend(
            figure, title, handles, [group.name for group in groups], loc="outside right upper"
        )
        width, height = size_of(legend)
        figure.set_size_inches((side + width + 15) / INCH, max(side, height + 20) / INCH)
    return figure


def _draw_histograms(axes: Axes, values: NDArray[Any], groups: list[Group]) -> None:
    bins = min(30, max(6, round(1.3 * math.sqrt(len(values)))))
    low, high = value_range(values)
    edges = np.linspace(low, high, bins + 1) if low < high else np.array([low - 0.1, low + 0.1])
    counts = [np.histogram(values[group.members], edges)[0] for group in groups]
    tops = np.cumsum([np.zeros(len(edges) - 1), *counts], axis=0)
    tops *= 0.92 / max(1, tops.max())
    for group, baseline, top in zip(groups, tops, tops[1:], strict=False):
        axes.stairs(
            top,
            edges,
            baseline=baseline,
            fill=True,
            color=group.color,
            alpha=0.8,
            transform=axes.get_xaxis_transform(),
        )


def _read(
    table: TableLike, partition: Any, of: Of | None, names: Any, standardize: Any
) -> tuple[Table, Labels, Standardize | None]:
    labels = read_labels(partition)
    recipe = labels.recipe.updated(None, {}, of=of, names=names, standardize=standardize)
    data = recipe.read(table, names)
    refuse_infinity(data)
    return data, labels.along(data.observations), recipe.standardize
