"""Figures, axes and legends in the style that the plots share. Lengths are in points."""

from collections.abc import Sequence
from typing import Any

from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine, LayoutEngine, PlaceHolderLayoutEngine
from matplotlib.legend import Legend

from clustrs.plot._text import FONT_SIZE, PLAIN, label

INCH = 72
# More marks than this make a vector file slow to open, so they are embedded as an image.
MOST_VECTOR_MARKS = 10_000

_LEGEND_ROWS = 20
_LEGEND_ENTRIES = 60


def new_figure(width: float, height: float, *, arranged: bool = True) -> Figure:
    """If `arranged`, matplotlib fits the axes around their labels."""
    # Imported late, so that drawing on a given Axes never starts a window toolkit.
    from matplotlib import pyplot

    # With no engine at all, saving would bring in the one from the user's settings.
    engine: LayoutEngine = PlaceHolderLayoutEngine(adjust_compatible=True, colorbar_gridspec=True)
    if arranged:
        engine = ConstrainedLayoutEngine(w_pad=5 / INCH, h_pad=5 / INCH)
    return pyplot.figure(figsize=(width / INCH, height / INCH), layout=engine)


def close(figure: Figure) -> None:
    from matplotlib import pyplot

    pyplot.close(figure)


def size_of(artist: Axes | Legend) -> tuple[float, float]:
    box, scale = artist.get_window_extent(), INCH / artist.figure.dpi
    return box.width * scale, box.height * scale


def keep_spines(axes: Axes, *sides: str) -> None:
    for side, spine in axes.spines.items():
        spine.set(visible=side in sides, linewidth=0.6)
    axes.tick_params(labelsize=FONT_SIZE - 1, width=0.6, length=3)
    axes.grid(False, which="both")


def add_legend(
    figure: Figure,
    title: str,
    handles: Sequence[Artist],
    names: Sequence[Any],
    size: float = FONT_SIZE,
    **options: Any,
) -> Legend:
    texts = [label(name) for name in names]
    if len(texts) > _LEGEND_ENTRIES:
        kept = _LEGEND_ENTRIES - 1
        texts, handles = [*texts[:kept], f"and {len(texts) - kept:,} more"], handles[: kept + 1]
        handles[-1].set_visible(False)
    # matplotlib leaves out labels that begin with an underscore, so they are filled in afterwards.
    legend = figure.legend(
        handles,
        ["-"] * len(texts),
        title=title,
        title_fontproperties={"size": size, "weight": "bold"},
        fontsize=size,
        ncols=-(-len(texts) // _LEGEND_ROWS),
        alignment="left",
        frameon=False,
        borderpad=0,
        handlelength=1.1,
        handleheight=1.1,
        handletextpad=0.5,
        labelspacing=0.3,
        columnspacing=1,
        **options,
    )
    for artist, text in zip(legend.get_texts(), texts, strict=True):
        artist.set(text=text, **PLAIN)
    legend.get_title().set(**PLAIN)
    return legend


def one_of(name: str, value: object, choices: Sequence[object]) -> None:
    if not isinstance(value, str | None) or value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}")
