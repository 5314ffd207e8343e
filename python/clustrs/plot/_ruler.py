"""The geometry of one side of a heatmap, and what is drawn along it. Lengths are in points."""

from collections.abc import Mapping

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.collections import LineCollection
from matplotlib.transforms import (
    Affine2D,
    BboxTransformTo,
    ScaledTranslation,
    blended_transform_factory,
)
from numpy.typing import NDArray

from clustrs.plot import _text as text
from clustrs.plot._annotations import Key, Track
from clustrs.plot._branches import draw_links, height_limits, line_width
from clustrs.plot._canvas import INCH
from clustrs.plot._cells import Block, draw_cells
from clustrs.plot._colors import INK
from clustrs.plot._sides import Side

# The space between the cells, the strips and the tree.
PAD = 3.0

_GAP = 4.0
_TREE_DEPTH = 48.0
_LEADER = 14.0
_LARGEST_CELL = 40.0
# Clusters narrower than this are drawn pale, so that they do not blot out the tree above them.
_RESOLVED = 4.0
_PALE = "#b5b5b5"


class Ruler:
    """Along the axis a cell is one unit long, and each gap shifts the cells after it."""

    def __init__(self, side: Side, font_size: float) -> None:
        self.side, self.count, self.is_rows = side, len(side.order), side.prefix == "row"
        self.font_size = self.label_size = font_size
        # The places of the labelled cells, if only some are.
        self._picked = side.labelled if isinstance(side.labelled, np.ndarray) else None
        self.names_all = side.labelled is True or (
            side.labelled is None and self.count <= text.MOST_NAMES
        )
        shown = side.order if self.names_all else side.order[:0]
        shown = shown if self._picked is None else side.order[self._picked]
        self.texts = text.labels_of(side.names, shown) if len(shown) else []
        self.length = 0.0

    def natural_length(self, least_cell: float) -> float:
        labels = len(self.texts) * self.label_size * text.LEADING
        plain = min(self.count * _LARGEST_CELL, max(260.0, min(self.count * 6.0, 480.0)))
        return max(labels, plain, self.count * least_cell) + _GAP * min(len(self.side.breaks), 50)

    def fit(self, length: float) -> None:
        """Take this length, and shrink the labels to it or do without them."""
        self.length = length
        room = self.pitch if self.names_all else length / max(1, len(self.texts))
        largest = room / text.LEADING
        if self.texts and largest < min(self.label_size, text.SMALLEST_FONT) - 1e-6:
            if self.side.labelled is not None:
                raise ValueError(
                    f"figsize has no room for {len(self.texts)} {self.side.prefix}_labels; "
                    "enlarge it, or leave it out"
                )
            self.names_all, self.texts = False, []
        elif self.texts:
            self.label_size = min(self.label_size, largest)

    @property
    def _gap(self) -> float:
        gaps = max(1, len(self.side.breaks))
        return min(_GAP * min(gaps, 50), self.length / 3) / gaps

    @property
    def pitch(self) -> float:
        """The length of a cell."""
        return (self.length - self._gap * len(self.side.breaks)) / self.count

    @property
    def centers(self) -> NDArray[np.float64]:
        places = np.arange(self.count)
        gaps_before = np.searchsorted(self.side.breaks, places, side="right")
        return np.asarray(places + 0.5 + gaps_before * self._gap / self.pitch)

    @property
    def blocks(self) -> list[Block]:
        starts, centers = [0, *self.side.breaks.tolist()], self.centers
        ends = [*starts[1:], self.count]
        return [(slice(a, b), centers[a] - 0.5) for a, b in zip(starts, ends, strict=True)]

    @property
    def limits(self) -> tuple[float, float]:
        end = self.length / self.pitch
        return (end, 0) if self.is_rows else (0, end)

    @property
    def tree_depth(self) -> float:
        return _TREE_DEPTH + PAD if self.side.shows_tree else 0

    @property
    def strips_depth(self) -> float:
        count = len(self.side.tracks)
        return count * self.font_size * 1.35 + PAD if count else 0

    @property
    def headings_depth(self) -> float:
        headings = [track.heading for track in self.side.tracks]
        return text.widest(headings, self.font_size, bold=True) + PAD

    @property
    def labels_depth(self) -> float:
        if not self.texts:
            return 0 if self.side.labelled is False else self.font_size * text.LEADING + 2 * PAD
        if self._lies_flat:
            return self.label_size * text.LEADING + PAD
        return text.widest(self.texts, self.label_size) + PAD + _LEADER * (not self.names_all)

    @property
    def _lies_flat(self) -> bool:
        if self.is_rows or not self.names_all or self.pitch < 1.5 * self.label_size:
            return False
        return text.widest(self.texts, self.label_size) + 2 < self.pitch

    def draw_labels(self, axes: Axes) -> None:
        axis: Axis = axes.yaxis if self.is_rows else axes.xaxis
        places, upright = self.centers[: len(self.texts)], not (self.is_rows or self._lies_flat)
        if self._picked is not None and self.texts:
            cells, step = self.centers[self._picked], self.label_size * text.LEADING / self.pitch
            places = text.spread(cells, step, max(self.limits))
            self._draw_leaders(axes, cells, places)
        text.name_ticks(axis, places, self.texts, self.label_size, upright=upright)
        if self._picked is not None:
            axis.set_tick_params(pad=_LEADER + PAD)
        if not self.texts and self.side.labelled is not False:
            caption = text.counted(self.count, self.side.noun)
            axis.set_label_text(caption, size=self.font_size, **text.PLAIN)

    def _draw_leaders(
        self, axes: Axes, cells: NDArray[np.float64], labels: NDArray[np.float64]
    ) -> None:
        along = np.column_stack([cells, cells, labels, labels])
        out = np.broadcast_to([1, 3, _LEADER - 2, _LEADER], along.shape)
        points = Affine2D().scale(1 / INCH, -1 / INCH) + axes.figure.dpi_scale_trans
        from_edge = points + ScaledTranslation(1, 0, BboxTransformTo(axes.bbox))
        frames, pairs = (from_edge, axes.transData), (out, along)
        step = 1 if self.is_rows else -1
        leaders = LineCollection(
            list(np.dstack(pairs[::step])),
            colors=INK,
            linewidths=0.5,
            clip_on=False,
            transform=blended_transform_factory(*frames[::step]),
        )
        axes.add_collection(leaders, autolim=False)

    def draw_tree(self, axes: Axes) -> None:
        tree = self.side.tree
        assert tree is not None
        layout = tree._native().layout()
        positions = np.interp(layout.link_positions, np.arange(self.count) + 0.5, self.centers)
        heights, sizes = layout.link_heights, tree.Z[layout.link_nodes - self.count, 3]
        fine = sizes * self.pitch < _RESOLVED
        for links, color in ((fine, _PALE), (~fine, INK)):
            draw_links(
                axes,
                positions[links],
                heights[links],
                upright=not self.is_rows,
                color=color,
                width=line_width(self.pitch),
            )
        low, high = height_limits(tree.heights, 0.02)
        axes.set(**({"xlim": (high, low)} if self.is_rows else {"ylim": (low, high)}))
        axes.set_axis_off()

    def draw_strips(self, axes: Axes, keys: Mapping[Track, Key]) -> None:
        tracks, whole = self.side.tracks, slice(None)
        border = 0.3 * (self.pitch >= 6)
        for index, track in enumerate(tracks):
            colors = keys[track].paint(track)[self.side.order]
            if self.is_rows:
                draw_cells(
                    axes, colors[:, None], self.blocks, [(whole, 1.15 * index)], None, border
                )
            else:
                draw_cells(axes, colors[None], [(whole, 1.15 * index)], self.blocks, None, border)
        end, middles = 1.15 * len(tracks) - 0.15, 1.15 * np.arange(len(tracks)) + 0.5
        axes.set(**({"xlim": (0, end)} if self.is_rows else {"ylim": (end, 0)}))
        across = axes.xaxis if self.is_rows else axes.yaxis
        headings = [track.heading for track in tracks]
        text.name_ticks(across, middles, headings, self.font_size, upright=self.is_rows)
        for heading in across.get_ticklabels():
            heading.set_fontweight("bold")
