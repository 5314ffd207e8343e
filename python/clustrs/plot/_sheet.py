"""Sizes a heatmap's figure and puts its parts in place. Lengths are in points."""

import textwrap
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import NDArray

from clustrs.plot import _text as text
from clustrs.plot._annotations import Key, Track
from clustrs.plot._canvas import INCH
from clustrs.plot._cells import draw_cells
from clustrs.plot._colors import ColorScale, readable_on, value_range
from clustrs.plot._keys import Keys, share_of
from clustrs.plot._ruler import PAD, Ruler
from clustrs.plot._sides import Side

_MARGIN = 8.0
_BEFORE_KEYS = 14.0
_MOST_NUMBERS = 5_000


@dataclass(frozen=True, eq=False)
class Content:
    """What a heatmap shows. `values` are in the order drawn."""

    values: NDArray[Any]
    rows: Side
    columns: Side
    scale: ColorScale
    scale_heading: str
    keys: dict[Track, Key]
    numbers: list[list[str]] | None
    title: str | None
    square: bool


def cell_numbers(values: NDArray[Any], spec: bool | str) -> list[list[str]] | None:
    if not spec:
        return None
    if values.size > _MOST_NUMBERS:
        raise ValueError(
            f"numbers= can be read in up to {_MOST_NUMBERS:,} cells, but there are {values.size:,}"
        )
    if not isinstance(spec, str):
        largest = max(map(abs, value_range(values)))
        whole = np.array_equal(values, values.round(), equal_nan=True)
        decimals = 0 if whole or largest >= 100 else 1 if largest >= 10 else 2
        spec = ".2g" if 0 < largest < 0.1 or largest >= 1e7 else f".{decimals}f"
    try:
        format(0.0, spec)
    except ValueError:
        raise ValueError(f"numbers must be True or a format such as '.1f', not {spec!r}") from None
    return [["" if x != x else text.number(x, spec) for x in row] for row in values.tolist()]


class Sheet:
    """Draws `content` on `figure`, which it resizes."""

    def __init__(
        self,
        figure: Figure,
        content: Content,
        font_size: float | None,
        figsize: tuple[float, float] | None,
    ) -> None:
        self.figure, self._content = figure, content
        self._font, self._fixed_size = font_size or text.FONT_SIZE, figsize is not None
        self.rows, self.columns = (
            Ruler(content.rows, self._font),
            Ruler(content.columns, self._font),
        )
        if font_size is None:
            most = max(len(self.rows.texts), len(self.columns.texts))
            self.rows.label_size = self.columns.label_size = text.font_for(most)
        # Merged into one image, the blocks would get dark fringes in a PDF.
        figure.suppressComposite = True
        self._choose_natural_lengths()
        self.keys = Keys(figure, self._font)
        self._add_keys()

        title_lines = self._title_lines(figsize[0] * INCH if figsize else None)
        self._title_depth = len(title_lines) * 1.3 * (self._font + 2) + 2 * PAD * bool(title_lines)
        self._left = _MARGIN + self.rows.tree_depth + self.rows.strips_depth
        self._top = (
            _MARGIN + self._title_depth + self.columns.tree_depth + self.columns.strips_depth
        )
        if figsize is not None:
            self._fit_into(figsize[0] * INCH, figsize[1] * INCH)
        keys_left, keys_top, width, height = self._measure()
        half_title = self._title_width(title_lines) / 2
        width = figsize[0] * INCH if figsize else max(width, 2 * half_title)
        figure.set_size_inches(figsize or (width / INCH, height / INCH))
        if title_lines:
            middle = min(max(self._left + self.columns.length / 2, half_title), width - half_title)
            x, y, *_ = share_of(figure, (middle, _MARGIN), (0, 0))
            title = "\n".join(title_lines)
            figure.suptitle(title, x=x, y=y, size=self._font + 2, weight="bold", **text.PLAIN)
        self.keys.place(keys_left, keys_top)
        self._draw()

    def _title_width(self, lines: list[str]) -> float:
        return text.widest(lines, self._font + 2, bold=True) + 2 * _MARGIN

    def _title_lines(self, room: float | None) -> list[str]:
        given = lines = (self._content.title or "").splitlines()
        letters = max(map(len, lines), default=0)
        while room and letters > 1 and self._title_width(lines) > room:
            letters -= 1
            lines = [part for line in given for part in textwrap.wrap(line, letters)]
        return lines

    def _choose_natural_lengths(self) -> None:
        across = down = 0.0
        if numbers := self._content.numbers:
            self._number_size = min(self.rows.label_size, self._font - 1)
            self._number_width = text.widest((n for row in numbers for n in row), self._number_size)
            across, down = self._number_width + 5, 1.6 * self._number_size
        height, width = self.rows.natural_length(down), self.columns.natural_length(across)
        if self._content.square:
            height = width = max(height, width)
        elif self.rows.count <= 12 < self.columns.count:
            # A few rows need not be as tall as their share of a page.
            height = min(height, self.rows.count * max(24, 2 * self._font, down) + 12)
        self.rows.fit(height)
        self.columns.fit(width)

    def _add_keys(self) -> None:
        content = self._content
        self.colorbar = self.keys.add_bar(content.scale_heading, content.scale, 10 * self._font)
        if np.isnan(content.values.min()):
            self.keys.add_swatches("", {"missing": content.scale.get_cmap().get_bad()}, False)
        for key in dict.fromkeys(content.keys.values()):
            if isinstance(key.colors, ColorScale):
                self.keys.add_bar(key.heading, key.colors, 5 * self._font)
                if key.has_gaps:
                    self.keys.add_swatches("", {}, True)
            else:
                self.keys.add_swatches(key.heading, key.colors, key.has_gaps)

    def _measure(self) -> tuple[float, float, float, float]:
        """The corner of the keys, and the size of the figure."""
        right = self._left + self.columns.length
        right += max(self.rows.labels_depth, self.columns.headings_depth) + _BEFORE_KEYS
        bottom = self._top + self.rows.length
        bottom += max(self.columns.labels_depth, self.rows.headings_depth)
        top = self._top - self.columns.strips_depth
        if self.rows.length < 10 * self._font:
            top = _MARGIN + self._title_depth + PAD
        width, height = self.keys.stack(max(bottom - top, 0 if self._fixed_size else 220))
        return right, top, right + width + _MARGIN, max(bottom, top + height) + _MARGIN

    def _fit_into(self, width: float, height: float) -> None:
        # Labels that shrink or turn change the margins, so it takes a few rounds to settle.
        for _ in range(4):
            below = max(self.columns.labels_depth, self.rows.headings_depth)
            down = height - self._top - below - _MARGIN
            self.rows.fit(max(down, 1))
            across = self.columns.length + width - self._measure()[2]
            self.columns.fit(max(across, 1))
        if self._content.square:
            for ruler in (self.rows, self.columns):
                ruler.fit(max(min(down, across), 1))
        *_, needed_width, needed_height = self._measure()
        if min(down, across) < 20 or needed_width > width + 1 or needed_height > height + 1:
            raise ValueError(
                "figsize has no room for the cells beside their trees, labels and legends; "
                "enlarge it, or lower fontsize"
            )

    def _add_axes(self, name: str, corner: tuple[float, float], size: tuple[float, float]) -> Axes:
        axes = self.figure.add_axes(share_of(self.figure, corner, size), label=name, frameon=False)
        axes.set(xticks=[], yticks=[], xlim=self.columns.limits, ylim=self.rows.limits)
        axes.grid(False, which="both")
        axes.minorticks_off()
        axes.yaxis.tick_right()
        axes.yaxis.set_label_position("right")
        return axes

    def _draw(self) -> None:
        content, rows, columns = self._content, self.rows, self.columns
        self.axes = self._add_axes("cells", (self._left, self._top), (columns.length, rows.length))
        border = 0.3 * (min(rows.pitch, columns.pitch) >= 6)
        draw_cells(self.axes, content.values, rows.blocks, columns.blocks, content.scale, border)
        if content.numbers:
            self._draw_numbers(content.numbers)
        self.margins: dict[str, Axes] = {}
        for ruler, start in ((rows, self._left), (columns, self._top)):
            ruler.draw_labels(self.axes)
            for part, depth in (("annotation", ruler.strips_depth), ("tree", ruler.tree_depth)):
                if not depth:
                    continue
                start, name = start - depth, f"{ruler.side.prefix}_{part}"
                if ruler.is_rows:
                    axes = self._add_axes(name, (start, self._top), (depth - PAD, ruler.length))
                else:
                    axes = self._add_axes(name, (self._left, start), (ruler.length, depth - PAD))
                if part == "tree":
                    ruler.draw_tree(axes)
                else:
                    ruler.draw_strips(axes, content.keys)
                self.margins[name] = axes

    def _draw_numbers(self, numbers: list[list[str]]) -> None:
        shrink = min(1, (self.columns.pitch - 1) / (self._number_width or 1))
        size = min(self._number_size * shrink, self.rows.pitch / text.LEADING)
        if size < min(self._number_size, text.SMALLEST_FONT - 1):
            raise ValueError("figsize has no room for the numbers; enlarge it, or leave it out")
        inks = readable_on(np.asarray(self._content.scale.to_rgba(self._content.values)))
        style = {"size": size, "ha": "center", "va": "center_baseline", **text.PLAIN}
        for y, row, row_inks in zip(self.rows.centers, numbers, inks.tolist(), strict=True):
            for x, number, ink in zip(self.columns.centers, row, row_inks, strict=True):
                if number:
                    self.axes.text(x, y, number, color=ink, **style)
