"""The column of colour bars and legends beside a heatmap. Lengths are in points."""

from dataclasses import dataclass
from typing import Any

from matplotlib.axes import Axes
from matplotlib.colorbar import Colorbar
from matplotlib.figure import Figure
from matplotlib.legend import Legend
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator

from clustrs.plot._canvas import INCH, add_legend, size_of
from clustrs.plot._colors import MISSING, ColorScale
from clustrs.plot._text import PLAIN, number, widest

_BAR_WIDTH = 10
_SPACING = 12


@dataclass
class _Entry:
    artist: Axes | Legend
    width: float
    height: float
    # The room above a colour bar, for its title.
    headroom: float = 0
    left: float = 0
    top: float = 0


class Keys:
    def __init__(self, figure: Figure, font_size: float) -> None:
        self._figure, self._size = figure, font_size
        self._entries: list[_Entry] = []
        self.legends: list[Legend] = []

    def add_bar(self, heading: str, scale: ColorScale, length: float) -> Colorbar:
        axes = self._figure.add_axes((0, 0, 0.1, 0.5), label=f"colour bar: {heading}")
        bar = self._figure.colorbar(scale, cax=axes, extend=scale.extend)
        low, high = scale.get_clim()
        locator = MaxNLocator(max(2, int(length / self._size / 1.8)), steps=[1, 2, 5, 10])
        slack = 1e-9 * (high - low)
        ticks = [t for t in locator.tick_values(low, high) if low - slack <= t <= high + slack]
        texts = [number(tick) for tick in ticks]
        bar.set_ticks(ticks, labels=texts, **PLAIN)
        bar.minorticks_off()
        axes.spines["outline"].set_linewidth(0.4)
        axes.tick_params(labelsize=self._size - 1, length=2, width=0.4, pad=2, direction="out")
        pad = 6 + 0.05 * length * (scale.extend in ("max", "both"))
        axes.set_title(heading, loc="left", y=1, pad=pad, size=self._size, weight="bold", **PLAIN)
        width = max(
            _BAR_WIDTH + 5 + widest(texts, self._size - 1), widest([heading], self._size, bold=True)
        )
        headroom = self._size + 6 if heading else 0
        self._entries.append(_Entry(axes, width, headroom + length, headroom))
        return bar

    def add_swatches(self, heading: str, colors: dict[Any, Any], has_gaps: bool) -> None:
        names = [number(name) if isinstance(name, float) else name for name in colors]
        fills = [*colors.values(), *[MISSING] * has_gaps]
        handles = [Patch(facecolor=fill, linewidth=0) for fill in fills]
        names += ["missing"] * has_gaps
        legend = add_legend(
            self._figure, heading, handles, names, self._size, loc="upper left", borderaxespad=0
        )
        width, height = size_of(legend)
        self._entries.append(_Entry(legend, 1.08 * width, 1.05 * height))
        self.legends.append(legend)

    def stack(self, room: float) -> tuple[float, float]:
        """Arrange the keys in columns of about this height, and return the size of them all."""
        left = top = width = height = 0.0
        for entry in self._entries:
            if top and top + entry.height > room:
                left, top = width + _SPACING, 0
            entry.left, entry.top = left, top
            width, height = max(width, left + entry.width), max(height, top + entry.height)
            top += entry.height + _SPACING
        return width, height

    def place(self, left: float, top: float) -> None:
        for entry in self._entries:
            box = share_of(
                self._figure,
                (left + entry.left, top + entry.top + entry.headroom),
                (_BAR_WIDTH, entry.height - entry.headroom),
            )
            if isinstance(entry.artist, Legend):
                entry.artist.set_bbox_to_anchor(box, self._figure.transFigure)
            else:
                # Setting a position would otherwise exempt it from ``bbox_inches="tight"``.
                entry.artist.set_position(box)
                entry.artist.set_in_layout(True)


def share_of(
    figure: Figure, corner: tuple[float, float], size: tuple[float, float]
) -> tuple[float, float, float, float]:
    """A box, given from the top left in points, as matplotlib's fractions of the figure."""
    width, height = figure.get_size_inches() * INCH
    return corner[0] / width, 1 - (corner[1] + size[1]) / height, size[0] / width, size[1] / height
