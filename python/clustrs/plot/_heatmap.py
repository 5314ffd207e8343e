"""The clustered heatmap."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colorbar import Colorbar
from matplotlib.colors import Colormap
from matplotlib.figure import Figure
from matplotlib.legend import Legend
from numpy.typing import ArrayLike, NDArray

from clustrs._metrics import MetricLike
from clustrs._tables.distances import Distances, is_flat
from clustrs._tables.hierarchical import plan
from clustrs._tables.partition import Partition
from clustrs._tables.recipe import Missing
from clustrs._tables.support import Bootstrap
from clustrs._tables.table import Table, TableLike
from clustrs._tables.tree import Tree
from clustrs.plot._annotations import choose_keys
from clustrs.plot._canvas import close, new_figure
from clustrs.plot._colors import ColorScale, straddles_zero
from clustrs.plot._sheet import Content, Sheet, cell_numbers
from clustrs.plot._sides import Scale, arrange, refuse_infinity, scaled, transposed

type TreeChoice = bool | Tree | Bootstrap | ArrayLike | None
type Split = int | Partition | ArrayLike | None


class Heatmap:
    """A drawn heatmap, from `heatmap`. The axes of a part that is not drawn are None."""

    def __init__(self, content: Content, sheet: Sheet) -> None:
        self.figure: Figure = sheet.figure
        """The matplotlib figure."""
        self.ax: Axes = sheet.axes
        """The axes of the cells and their labels. A cell is one unit wide and high."""
        self.row_tree_ax: Axes | None = sheet.margins.get("row_tree")
        """The axes of the dendrogram on the left."""
        self.col_tree_ax: Axes | None = sheet.margins.get("col_tree")
        """The axes of the dendrogram on top."""
        self.row_annotation_ax: Axes | None = sheet.margins.get("row_annotation")
        """The axes of the strips on the left."""
        self.col_annotation_ax: Axes | None = sheet.margins.get("col_annotation")
        """The axes of the strips on top."""
        self.colorbar: Colorbar = sheet.colorbar
        """The colour bar of the cells."""
        self.legends: list[Legend] = sheet.keys.legends
        """The legends of the categorical annotations and of missing cells."""
        self.row_tree: Tree | None = content.rows.tree
        """The tree of the rows, or None if they were not clustered."""
        self.col_tree: Tree | None = content.columns.tree
        """The tree of the columns, or None if they were not clustered."""
        self.row_order: NDArray[np.intp] = content.rows.order
        """The table's row positions, from the top of the picture down."""
        self.col_order: NDArray[np.intp] = content.columns.order
        """The table's column positions, from left to right."""
        self.values: NDArray[Any] = content.values
        """The numbers as drawn: scaled and reordered."""

    def savefig(self, path: Any, *, dpi: float = 300, **options: Any) -> None:
        """Save at print resolution, in the format of the file's suffix, such as PNG, SVG or PDF."""
        self.figure.savefig(path, dpi=dpi, **options)

    def __repr__(self) -> str:
        (rows, columns), (width, height) = self.values.shape, self.figure.get_size_inches()
        return f"<Heatmap of {rows} x {columns} cells, {width:.1f} x {height:.1f} inches>"


def heatmap(
    table: TableLike | Distances,
    *,
    method: str = "complete",
    metric: MetricLike | None = None,
    col_metric: MetricLike | None = None,
    scale: Scale = None,
    optimal_order: bool = False,
    row_tree: TreeChoice = True,
    col_tree: TreeChoice = True,
    split_rows: Split = None,
    split_cols: Split = None,
    row_annotation: Any = None,
    col_annotation: Any = None,
    annotation_colors: Mapping[Any, Any] | None = None,
    row_labels: bool | Iterable[Any] | None = None,
    col_labels: bool | Iterable[Any] | None = None,
    numbers: bool | str = False,
    cmap: str | Colormap | None = None,
    center: float | None = None,
    vmin: float | None = None,
    vmax: float | None = None,
    colorbar_title: str | None = None,
    title: str | None = None,
    fontsize: float | None = None,
    figsize: tuple[float, float] | None = None,
    names: Any = None,
    missing: Missing | None = None,
    **metric_arguments: Any,
) -> Heatmap:
    """Draw a table with its rows and columns in the order of their trees.

    `Distances` are drawn as a square, in the order of their own tree on both axes. The cost is
    that of `hclust` on each axis. Above 10,000 cells, they are embedded as an image.

    Parameters
    ----------
    table : array, frame or Distances
    method, metric, names, missing, **metric_arguments
        As for `hclust`. ``metric="precomputed"`` takes a square table as distances.
    col_metric : str, optional
        Another metric for the columns.
    scale : {"row", "column"}, optional
        Turns each row, or each column, into z-scores before both are clustered, as pheatmap does.
        A constant one becomes 0. The tree of scaled rows, or of scaled columns, does not remember
        that: pass the scaled table to its methods.
    optimal_order : bool
        Flips the branches so that neighbours are as alike as can be: see `Tree.optimal_order`.
    row_tree, col_tree : bool, Tree, Bootstrap or linkage matrix
        False keeps the table's order. A tree is matched to the table by name.
    split_rows, split_cols : int, Partition or array_like, optional
        Opens gaps between this many clusters of the tree, or between the given groups. Groups
        that are not in one piece along the tree are gathered, each in the tree's order, and the
        dendrogram is then left out.
    row_annotation, col_annotation : Series, frame, Partition, array_like or dict, optional
        Coloured strips, matched by name: by the index, or by a column that holds the names. Numbers
        get a colour bar, unless they are the codes 0, 1, ... or 1, 2, ... of up to 12 groups.
    annotation_colors : dict, optional
        For an annotation's title, a dict from category to colour, or a colour map for numbers.
    row_labels, col_labels : bool or names, optional
        By default up to 200 are all named, and more are only counted. True names any number, in a
        larger figure. A list of names labels just those.
    numbers : bool or str
        Writes each cell's value in it, in a format such as ``".1f"`` if one is given.
    cmap : str or Colormap, optional
        By default blue to red if there is a centre, and otherwise viridis.
    center : float, optional
        The value in the middle of the colours. It is 0 if the data are scaled or straddle zero.
    vmin, vmax : float, optional
        The ends of the colours. By default they span the values, except the most extreme 0.5% at
        each end of a table above 10,000 cells. An arrow on the colour bar marks values beyond it.
    colorbar_title, title : str, optional
    fontsize : float, optional
        In points. By default 9, with names down to 6 as their number grows.
    figsize : (float, float), optional
        In inches. By default the figure is as large as its labels need.

    Raises
    ------
    ValueError
        As for `hclust`; and if a tree or annotation lacks some of the table's names.

    Examples
    --------
    >>> patients = [[11, 10, 1], [2, 4, 10], [13, 13, 3], [1, 3, 9]]
    >>> picture = heatmap(patients, scale="column", row_annotation=["a", "b", "a", "b"])
    >>> picture.row_order.tolist()
    [1, 3, 0, 2]
    """
    if fontsize is not None and not fontsize >= 2:
        raise ValueError(f"fontsize must be 2 points or more, not {fontsize}")
    if figsize is not None and not (np.shape(figsize) == (2,) and min(figsize) > 0):
        raise ValueError(f"figsize must be a width and a height in inches, not {figsize!r}")
    if metric is None and row_tree is not True and col_tree is not True and not optimal_order:
        # With nothing to cluster, it does not matter whether a square table holds distances.
        metric = None if isinstance(table, Distances) or is_flat(table) else "euclidean"
    settings = {"names": names, "missing": missing, "method": method}
    observed, recipe = plan(table, metric, metric_arguments, None, settings)
    is_scaled = scale not in (None, "none")

    if isinstance(observed, Distances):
        if is_scaled or col_metric:
            raise ValueError("scale and col_metric apply to a table, but these are distances")
        tree = _for_both("row_tree", row_tree, "col_tree", col_tree, unset=True)
        split = _for_both("split_rows", split_rows, "split_cols", split_cols, unset=None)
        whole = Table(observed.square(), observed._names, observed._names)
        refuse_infinity(whole)
        rows = arrange("row", observed, recipe, tree, split, optimal_order)
        columns = replace(rows, prefix="col", shows_tree=rows.shows_tree and col_tree is not False)
        rows = replace(rows, shows_tree=rows.shows_tree and row_tree is not False)
        heading = "distance"
    else:
        refuse_infinity(observed)
        whole = scaled(observed, scale)
        # A tree can remember that its variables were standardised, but not that its leaves were.
        by_row = replace(recipe, standardize="z" if scale == "column" else None)
        by_column = recipe.updated(
            col_metric, {}, of="columns", standardize="z" if scale == "row" else None
        )
        rows = arrange("row", whole, by_row, row_tree, split_rows, optimal_order)
        columns = arrange("col", transposed(whole), by_column, col_tree, split_cols, optimal_order)
        heading = f"{scale} z-score" if is_scaled else ""

    rows = rows.decorated(row_annotation, row_labels)
    columns = columns.decorated(col_annotation, col_labels)
    values = whole.values[np.ix_(rows.order, columns.order)]
    if center is None and (is_scaled or straddles_zero(values)):
        center = 0 if (vmin is None or vmin < 0) and (vmax is None or vmax > 0) else None
    is_table = isinstance(observed, Table)
    colors = cmap or ("viridis" if center is None else "RdBu_r")
    content = Content(
        values,
        rows,
        columns,
        ColorScale(values, colors, (vmin, vmax), center, clip=is_table),
        heading if colorbar_title is None else colorbar_title,
        choose_keys([*columns.tracks, *rows.tracks], annotation_colors or {}),
        cell_numbers(values, numbers),
        title,
        square=not is_table,
    )
    figure = new_figure(500, 500, arranged=False)
    try:
        return Heatmap(content, Sheet(figure, content, fontsize, figsize))
    except ValueError:
        close(figure)
        raise


def _for_both(row_name: str, for_rows: Any, col_name: str, for_columns: Any, unset: Any) -> Any:
    """The one setting that orders both axes of a square of distances."""
    given = [one for one in (for_rows, for_columns) if one is not None and type(one) is not bool]
    if len(given) == 2 and given[0] is not given[1] and not np.array_equal(*given):
        raise ValueError(
            f"distances have the same order on both axes, so give only {row_name} or {col_name}"
        )
    return given[0] if given else unset and (for_rows or for_columns)
