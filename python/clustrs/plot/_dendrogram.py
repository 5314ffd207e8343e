"""The dendrogram."""

from typing import Literal

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import ArrayLike, NDArray

from clustrs._clustrs.tree import Layout
from clustrs._tables.support import Bootstrap
from clustrs._tables.tree import Tree
from clustrs.plot import _text as text
from clustrs.plot._branches import draw_links, height_limits, line_width
from clustrs.plot._canvas import keep_spines, new_figure, one_of, size_of
from clustrs.plot._colors import INK, PALETTE
from clustrs.plot._sides import as_tree
from clustrs.plot._support import SupportLabels

# For each place of the root: the side with the names, and the side with the heights.
_SIDES = {
    "top": ("bottom", "left"),
    "bottom": ("top", "left"),
    "left": ("right", "bottom"),
    "right": ("left", "bottom"),
}


def dendrogram(
    tree: Tree | Bootstrap | ArrayLike,
    k: int | None = None,
    *,
    height: float | None = None,
    orientation: Literal["top", "bottom", "left", "right"] = "top",
    truncate: int | None = None,
    labels: bool | None = None,
    support: Literal["au", "bp", "both"] | None = None,
    min_support: float = 0.0,
    ax: Axes | None = None,
) -> Axes:
    """Draw a tree of any depth, in time linear in its size.

    Parameters
    ----------
    tree : Tree, Bootstrap or linkage matrix
        A `Bootstrap` has each cluster marked with its support in percent, in bold from 0.95.
    k, height : optional
        Colours the clusters of ``tree.cut(k)`` or ``tree.cut(height=height)``. Up to 12 have the
        colours that the other plots give that partition. Neighbours never share one.
    orientation : {"top", "bottom", "left", "right"}
        Where the root is.
    truncate : int, optional
        Folds the tree into this many tips. A folded cluster is labelled with its size.
    labels : bool, optional
        By default the tips are all named if they can be read, and otherwise only counted. True
        names any number of them.
    support : {"au", "bp", "both"}, optional
        Which support to write. By default AU, or BP if the bootstrap had only one scale.
    min_support : float
        Leaves out support below this, from 0 to 1.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default, in a new figure that fits the names.

    Examples
    --------
    >>> axes = dendrogram(Tree([[0, 2, 1, 2], [1, 3, 4, 3]], ["a", "b", "c"]), k=2)
    >>> [name.get_text() for name in axes.get_xticklabels()]
    ['b', 'a', 'c']
    """
    one_of("orientation", orientation, tuple(_SIDES))
    if truncate is not None and not (isinstance(truncate, int | np.integer) and truncate > 1):
        raise ValueError(f"truncate must be a number of tips, 2 or more, not {truncate!r}")
    if not isinstance(labels, bool | None):
        raise TypeError("labels must be True or False; to rename the leaves, pass Tree(Z, names)")
    if not isinstance(tree, Bootstrap) and (support or min_support):
        raise ValueError("support and min_support need the result of bootstrap, not a plain tree")
    plain, upright = as_tree(tree, "tree"), orientation in ("top", "bottom")
    layout = plain._native().layout(tips=truncate)
    colors = _node_colors(plain, k, height)
    marks = (
        SupportLabels(tree, layout, support, min_support) if isinstance(tree, Bootstrap) else None
    )

    tips = len(layout.tip_nodes)
    named = tips <= text.MOST_NAMES if labels is None else labels
    names, size = _tip_names(plain, layout) if named else [], text.font_for(tips)
    own_figure = ax is None
    if ax is None:
        pitch = max(size * text.LEADING * named, marks.pitch(upright) if marks else 0)
        along = max(tips * pitch * 1.02, min(max(24.0 * tips, 140.0), 420.0 if named else 560.0))
        size = min(text.FONT_SIZE, max(size, along / tips / text.LEADING / 1.02))
        across = (300 if marks else 210) + text.widest(names, size)
        ax = new_figure(
            *((along + 80, across + 20) if upright else (across + 50, along + 60))
        ).gca()
    else:
        along = size_of(ax)[0 if upright else 1]
        size = min(text.FONT_SIZE, along / tips / text.LEADING)
        names = names if labels or size >= text.SMALLEST_FONT else []

    _draw_branches(ax, layout, colors, upright, line_width(along / tips) * 1.2)
    if height is not None:
        line = ax.axhline if upright else ax.axvline
        line(height, color="0.5", linewidth=0.7, linestyle=(0, (4, 3)))
    low, high = height_limits(plain.heights, 0.04)
    up = (low, high) if orientation in ("top", "right") else (high, low)
    ax.set(**({"xlim": (0, tips), "ylim": up} if upright else {"xlim": up, "ylim": (tips, 0)}))

    name_side, height_side = _SIDES[orientation]
    keep_spines(ax, height_side)
    ax.spines[height_side].set_position(("outward", 4))
    name_axis, height_axis = (ax.xaxis, ax.yaxis) if upright else (ax.yaxis, ax.xaxis)
    name_axis.set(ticks_position=name_side, label_position=name_side)
    height_axis.set_label_text("Height", size=text.FONT_SIZE)
    if orientation == "bottom":
        # The usual common factor would stand above the axis, among the names.
        height_axis.set_major_formatter("{x:.6g}")
    turned = upright and text.widest(names, size) + 4 > along / tips
    text.name_ticks(name_axis, np.arange(len(names)) + 0.5, names, size, upright=turned)
    if not names and labels is None:
        name_axis.set_label_text(text.counted(len(plain._names), plain.of), size=text.FONT_SIZE)
    if marks:
        marks.draw(ax, upright, settle_layout=own_figure)
    return ax


def _tip_names(tree: Tree, layout: Layout) -> list[str]:
    names, leaves = tree._names.to_text(), len(tree._names)
    return [
        text.label(names[node]) if node < leaves else f"({int(tree.Z[node - leaves, 3]):,})"
        for node in layout.tip_nodes.tolist()
    ]


def _node_colors(tree: Tree, k: int | None, height: float | None) -> NDArray[np.int64]:
    """Each node's place in the palette, or -1 for one above the cut."""
    leaves = len(tree._names)
    if k is None and height is None:
        return np.full(2 * leaves - 1, -1)
    partition = tree.cut(k, height=height)
    in_order = partition.labels[tree.order]
    if partition.k > len(PALETTE):
        in_order = np.cumsum(np.diff(in_order, prepend=in_order[0]) != 0) % len(PALETTE)
    colors = np.empty(2 * leaves - 1, np.int64)
    colors[tree.order] = in_order
    # The middle of a link stands over one of its own leaves.
    layout = tree._native().layout()
    colors[layout.link_nodes] = in_order[layout.link_positions.mean(axis=1).astype(np.intp)]
    if height is None:
        colors[2 * leaves - partition.k :] = -1
    else:
        colors[leaves:][tree._native().max_heights() > height] = -1
    return colors


def _draw_branches(
    axes: Axes, layout: Layout, node_colors: NDArray[np.int64], upright: bool, width: float
) -> None:
    positions, heights = layout.link_positions, layout.link_heights.copy()
    if not len(positions):
        return
    colors, tip_colors = node_colors[layout.link_nodes], node_colors[layout.tip_nodes]
    # A cluster that is a single tip has no link to colour, so it takes over the leg above it.
    tips = np.flatnonzero(tip_colors != colors[layout.tip_links])
    links = layout.tip_links[tips]
    stems = np.outer(heights[links, 1], [0, 1, 1, 1])
    heights[links, np.where(positions[links, 0] == tips + 0.5, 0, 3)] = heights[links, 1]
    positions = np.vstack([positions, np.outer(tips + 0.5, np.ones(4))])
    heights, colors = np.vstack([heights, stems]), np.concatenate([colors, tip_colors[tips]])
    for color in np.unique(colors)[::-1]:
        chosen, ink = colors == color, (*PALETTE, INK)[color]
        draw_links(
            axes, positions[chosen], heights[chosen], upright=upright, color=ink, width=width
        )
