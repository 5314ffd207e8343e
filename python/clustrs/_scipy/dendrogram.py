"""SciPy's `dendrogram`: its options and its result, on the extension's layout."""

import math
import numbers
from collections.abc import Callable, Collection, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from clustrs._clustrs.tree import Layout
from clustrs._extras import require
from clustrs._scipy.inputs import as_tree

_DEFAULT_PALETTE = tuple(f"C{index}" for index in range(1, 10))
_ORIENTATIONS = ("top", "bottom", "left", "right")
_TRUNCATIONS = (None, "none", "lastp", "level", "mtica")
_SPACING = 10
# The default font size and rotation of the labels, for up to so many of them.
_FONT_SIZES = ((20, 12), (30, 10), (50, 8), (85, 6), (math.inf, 5))
_ROTATIONS = ((20, 0), (40, 45), (math.inf, 90))

_palette: Sequence[str] = _DEFAULT_PALETTE


def set_link_color_palette(palette: list[str] | tuple[str, ...] | None) -> None:
    """Set the colours that `dendrogram` gives in turn to clusters. None restores the default."""
    global _palette
    if palette is not None and not (
        isinstance(palette, list | tuple) and all(isinstance(color, str) for color in palette)
    ):
        raise TypeError("palette must be a list or tuple of matplotlib color strings, or None")
    if palette is not None and not palette:
        raise ValueError("palette needs at least one color; pass None to restore the default")
    _palette = tuple(palette or _DEFAULT_PALETTE)


def dendrogram(
    Z: ArrayLike,
    p: float = 30,
    truncate_mode: str | None = None,
    color_threshold: float | str | None = None,
    get_leaves: bool = True,
    orientation: str = "top",
    labels: Collection[Any] | None = None,
    count_sort: bool | str = False,
    distance_sort: bool | str = False,
    show_leaf_counts: bool = True,
    no_plot: bool = False,
    no_labels: bool = False,
    leaf_font_size: float | None = None,
    leaf_rotation: float | None = None,
    leaf_label_func: Callable[[int], Any] | None = None,
    show_contracted: bool = False,
    link_color_func: Callable[[int], str] | None = None,
    ax: Any = None,
    above_threshold_color: str = "C0",
) -> dict[str, Any]:
    """Draw the tree `Z`, of any depth, with matplotlib, and return what was drawn.

    Parameters
    ----------
    Z : array of shape (n - 1, 4)
        A linkage matrix.
    p, truncate_mode
        ``"lastp"`` folds the tree to its last `p` clusters, and ``"level"`` (or ``"mtica"``) folds
        what lies more than `p` levels below the root.
    color_threshold : float, optional
        Each cluster below this height gets the next colour of `set_link_color_palette`, and other
        links get `above_threshold_color`. The default is 0.7 of the greatest height.
    get_leaves : bool
        Whether to fill in ``"leaves"``.
    orientation : {"top", "bottom", "left", "right"}
        Where the root is.
    labels : sequence, optional
        A label for each observation.
    count_sort, distance_sort : bool, "ascending" or "descending"
        Order each pair of children by size, or else by height. True is ascending.
    show_leaf_counts : bool
        Label a folded cluster with its size.
    no_plot, no_labels : bool
        Draw nothing, or no labels.
    leaf_font_size, leaf_rotation : float, optional
        The labels' size and angle. By default they follow from how many there are.
    leaf_label_func, link_color_func : callable, optional
        Return the label of a tip, and the colour of a link, from the node's number.
    show_contracted : bool
        Mark the heights of the merges inside folded clusters.
    ax : matplotlib.axes.Axes, optional
        Where to draw. The default is the current axes.

    Returns
    -------
    dict
        ``"icoord"``, ``"dcoord"`` and ``"color_list"`` hold each link's four positions, four
        heights and colour. ``"ivl"``, ``"leaves"`` and ``"leaves_color_list"`` hold each tip's
        label, node and colour. The tips stand at 5, 15, 25, ...

    Examples
    --------
    >>> dendrogram([[0, 1, 1, 2], [2, 3, 5, 3]], labels="abc", no_plot=True)["ivl"]
    ['c', 'a', 'b']
    """
    if orientation not in _ORIENTATIONS:
        raise ValueError(f"orientation must be one of {_ORIENTATIONS}, not {orientation!r}")
    if labels is not None and (len(labels) - 1,) != np.shape(Z)[:1]:
        raise ValueError(
            "Dimensions of Z and labels must be consistent. "
            f"There are {len(labels)} labels, and Z has shape {np.shape(Z)}."
        )
    tree = as_tree(Z)
    matrix, n = tree.linkage_matrix(), tree.leaves
    top = matrix[:, 2].max()
    if not isinstance(p, numbers.Real):
        raise TypeError(f"p must be a number, not {p!r}")
    if truncate_mode not in _TRUNCATIONS:
        raise ValueError(f"truncate_mode must be one of {_TRUNCATIONS}, not {truncate_mode!r}")
    limit = int(max(-1, min(p, n)))
    default_threshold = color_threshold is None or color_threshold == "default"
    threshold = 0.7 * top if default_threshold else color_threshold
    layout = tree.layout(
        tips=max(limit, 1) if truncate_mode == "lastp" and limit else None,
        levels=limit if truncate_mode in ("level", "mtica") and limit > 0 else None,
        order=_order("size", count_sort) or _order("height", distance_sort) or "stored",
        group_below=threshold if threshold > 0 else None,
        spacing=_SPACING,
    )

    tips = layout.tip_nodes.tolist()
    if leaf_label_func:
        texts = [leaf_label_func(node) for node in tips]
    else:
        name = str if labels is None else list(labels).__getitem__
        folded = "({:.0f})" if show_leaf_counts else ""
        texts = [name(node) if node < n else folded.format(matrix[node - n, 3]) for node in tips]
    colors = _link_colors(layout, link_color_func, above_threshold_color)
    if not no_plot:
        axes = require("matplotlib.pyplot", "plot").gca() if ax is None else ax
        _draw_tree(axes, layout, colors, orientation, top, above_threshold_color, show_contracted)
        _draw_labels(axes, [] if no_labels else texts, orientation, leaf_font_size, leaf_rotation)
        if ax is None:
            require("matplotlib.pyplot", "plot").draw_if_interactive()
    return {
        "icoord": layout.link_positions.tolist(),
        "dcoord": layout.link_heights.tolist(),
        "ivl": texts,
        "leaves": tips if get_leaves else None,
        "color_list": colors,
        "leaves_color_list": [colors[i] for i in layout.tip_links.tolist()] if colors else [None],
    }


def _order(key: str, setting: bool | str) -> str | None:
    if setting is True or setting == "ascending":
        return f"{key}-ascending"
    return f"{key}-descending" if setting == "descending" else None


def _link_colors(layout: Layout, color_of: Callable[[int], str] | None, above: str) -> list[str]:
    if color_of is None:
        choices, groups = (*_palette, above), layout.link_groups
        return [choices[i] for i in np.where(groups < 0, -1, groups % len(_palette)).tolist()]
    colors = [color_of(node) for node in layout.link_nodes.tolist()]
    if not all(isinstance(color, str) for color in colors):
        raise TypeError("link_color_func must return a matplotlib color string")
    return colors


def _draw_tree(
    axes: Any,
    layout: Layout,
    colors: list[str],
    orientation: str,
    top: float,
    above: str,
    show_contracted: bool,
) -> None:
    from matplotlib.collections import LineCollection
    from matplotlib.patches import Ellipse

    def oriented(along: Any, up: Any) -> tuple[Any, Any]:
        return (along, up) if orientation in ("top", "bottom") else (up, along)

    reach = top + 0.05 * top or 1.0
    heights = (0, reach) if orientation in ("top", "right") else (reach, 0)
    x_limits, y_limits = oriented((0, _SPACING * len(layout.tip_nodes)), heights)
    axes.set(xlim=x_limits, ylim=y_limits)

    lines: NDArray[np.float64] = np.dstack(oriented(layout.link_positions, layout.link_heights))
    links_by_color: dict[Any, list[int]] = {}
    for link, color in enumerate(colors):
        links_by_color.setdefault(color, []).append(link)
    # One collection for each colour, with the trunk last, is what code that restyles them expects.
    for color in sorted(links_by_color, key=lambda color: color == above):
        axes.add_collection(LineCollection(list(lines[links_by_color[color]]), colors=[color]))

    if show_contracted:
        for tip, height in zip(layout.hidden_tips, layout.hidden_heights, strict=True):
            center, size = oriented((tip + 0.5) * _SPACING, height), oriented(1.0, reach / 100)
            mark = Ellipse(center, *size, facecolor="k", alpha=0.5)
            axes.add_artist(mark).set_clip_box(axes.bbox)


def _draw_labels(
    axes: Any, texts: list[Any], orientation: str, size: float | None, rotation: float | None
) -> None:
    upright = orientation in ("top", "bottom")
    axis = axes.xaxis if upright else axes.yaxis
    axis.set_ticks((np.arange(len(texts)) + 0.5) * _SPACING)
    if not texts:
        return
    opposite = {"top": "bottom", "bottom": "top", "left": "right", "right": "left"}
    axis.set_ticks_position(opposite[orientation])
    for line in axis.get_ticklines():
        line.set_visible(False)
    if size is None:
        size = next(size for most, size in _FONT_SIZES if len(texts) <= most)
    if rotation is None and upright:
        rotation = next(angle for most, angle in _ROTATIONS if len(texts) <= most)
    axis.set_ticklabels(texts, size=size, rotation=rotation)
