"""How good a clustering is: silhouette widths, and the scores of each number of groups."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from clustrs._tables.labels import read_labels
from clustrs._tables.silhouettes import Silhouette
from clustrs.plot import _text as text
from clustrs.plot._canvas import MOST_VECTOR_MARKS, keep_spines, new_figure, one_of, size_of
from clustrs.plot._colors import INK, PALETTE
from clustrs.plot._groups import groups_of

_MOST_NAMED_BARS = 60
# The titles of the columns of `clustrs.choose_k`.
_SCORES = {
    "silhouette": "Mean silhouette width",
    "calinski_harabasz": "Calinski\N{EN DASH}Harabasz index",
    "within_ss": "Within-cluster sum of squares",
    "smallest_cluster": "Size of the smallest cluster",
}
_HIGHEST_IS_BEST = ("silhouette", "calinski_harabasz")


def silhouette(result: Silhouette, *, labels: bool | None = None, ax: Axes | None = None) -> Axes:
    """Draw each observation's silhouette width, sorted within its group.

    Each group is labelled with its size and mean width. A dashed line marks the mean of all.

    Parameters
    ----------
    result : Silhouette
        From ``clustrs.silhouette``.
    labels : bool, optional
        Whether to name the observations. By default up to 60 are, if there is room.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default, in a new figure that fits the names.

    Examples
    --------
    >>> import clustrs
    >>> silhouette(clustrs.silhouette([[0], [1], [10], [11]], [0, 0, 1, 1])).get_xlabel()
    'Silhouette width (mean 0.90)'
    """
    if not isinstance(result, Silhouette):
        raise TypeError(
            f"result must come from clustrs.silhouette(table, partition), not be a "
            f"{type(result).__name__}"
        )
    widths, groups = result.widths, groups_of(read_labels(result.labels))
    named = len(widths) <= _MOST_NAMED_BARS if labels is None else labels
    summaries = [
        f"{g.title}: n = {len(g.members):,}, mean {text.number(widths[g.members].mean(), '.2f')}"
        for g in groups
    ]
    size, summary_size = min(8.0, text.font_for(len(widths))), min(8.0, text.font_for(len(groups)))
    # In bars: each group gets a gap, and at least the room that its summary needs.
    bar = size * text.LEADING if named else 260 / len(widths)
    sizes = np.array([len(group.members) for group in groups])
    slots = np.maximum(sizes + 4 / bar, summary_size * text.LEADING / bar)
    middles, total = np.cumsum(slots) - slots / 2, slots.sum()
    order = [g.members[np.argsort(-widths[g.members], kind="stable")] for g in groups]
    names = text.labels_of(result._names, np.concatenate(order)) if named else []

    if ax is None:
        beside = text.widest(names, size) + text.widest(summaries, summary_size)
        ax = new_figure(290 + beside, max(total * bar, 90) + 50).gca()
    else:
        squeeze = min(1, size_of(ax)[1] / (total * bar))
        size, summary_size = size * squeeze, summary_size * squeeze
        names = names if labels or size >= text.SMALLEST_FONT else []
    keep_spines(ax, "bottom")
    places = []
    for group, members, middle in zip(groups, order, middles, strict=True):
        edges = middle - len(members) / 2 + np.arange(len(members) + 1)
        places.append(edges[:-1] + 0.5)
        if names:
            ax.barh(places[-1], widths[members], 0.85, color=group.color, linewidth=0)
        else:
            ax.fill_betweenx(
                np.repeat(edges, 2)[1:-1],
                np.repeat(widths[members], 2),
                color=group.color,
                linewidth=0,
                rasterized=len(widths) > MOST_VECTOR_MARKS,
            )
    ax.axvline(0, color=INK, linewidth=0.6)
    ax.axvline(result.mean, color=INK, linewidth=0.8, linestyle=(0, (4, 3)))
    ax.set(xlim=(min(0, widths.min()) - 0.02, 1), ylim=(total, 0))
    ax.set_xlabel(f"Silhouette width (mean {text.number(result.mean, '.2f')})", size=text.FONT_SIZE)
    text.name_ticks(ax.yaxis, np.concatenate(places)[: len(names)], names, size)
    beside_groups = ax.secondary_yaxis("right")
    beside_groups.spines["right"].set_visible(False)
    text.name_ticks(beside_groups.yaxis, middles, summaries, summary_size)
    return ax


def choose_k(result: Any, score: str | None = None, *, ax: Axes | None = None) -> Figure:
    """Draw each score against the number of groups, with a ring where a score is at its best.

    Parameters
    ----------
    result : pandas.DataFrame
        From ``clustrs.choose_k``. Scores that it could not compute are left out.
    score : str, optional
        One of its columns, to draw alone.
    ax : matplotlib.axes.Axes, optional
        Where to draw that one score, which is then ``"silhouette"`` by default.

    Examples
    --------
    >>> import clustrs
    >>> len(choose_k(clustrs.choose_k([[0], [1], [10], [11]], [2, 3])).axes)
    4
    """
    known = [name for name in _SCORES if name in list(getattr(result, "columns", ()))]
    if not known or not hasattr(result, "sort_index"):
        raise TypeError("result must be the frame that clustrs.choose_k(table) returns")
    result = (result.set_index("k") if "k" in result.columns else result).sort_index()
    scores = [name for name in known if np.isfinite(result[name].astype(float)).any()]
    if not scores:
        raise ValueError("result has no scores to draw; give clustrs.choose_k some ks")
    one_of("score", score, [*scores, None])
    if score or ax:
        scores = [score or scores[0]]
    if ax is None:
        wide = min(2, len(scores))
        high = -(-len(scores) // wide)
        figure = new_figure(230 * wide + 10, 165 * high + 10)
        panels = [figure.add_subplot(high, wide, index + 1) for index in range(len(scores))]
    else:
        figure, panels = ax.figure.figure, [ax]

    ks = result.index.to_numpy()
    for axes, name in zip(panels, scores, strict=True):
        values = result[name].to_numpy(np.float64)
        keep_spines(axes, "left", "bottom")
        axes.plot(ks, values, color=PALETTE[0], linewidth=1.2, marker="o", markersize=3.5)
        if name in _HIGHEST_IS_BEST:
            best = np.where(np.isfinite(values), values, -np.inf).argmax()
            axes.plot(ks[best], values[best], "o", markersize=9, mfc="none", mec=PALETTE[5])
        axes.margins(0.07)
        axes.xaxis.set_major_locator(MaxNLocator(12, integer=True, min_n_ticks=1))
        if name == "smallest_cluster":
            axes.yaxis.set_major_locator(MaxNLocator(6, integer=True, min_n_ticks=1))
            axes.set_ylim(0, 1.07 * values.max())
        axes.set_xlabel("Number of clusters, k", size=text.FONT_SIZE)
        axes.set_ylabel(_SCORES[name], size=text.FONT_SIZE)
    figure.align_ylabels(panels)
    return figure
