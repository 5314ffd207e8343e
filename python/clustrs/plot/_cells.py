"""Draws a grid of coloured cells."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.backend_bases import RendererBase
from matplotlib.image import AxesImage
from numpy.typing import NDArray

from clustrs.plot._canvas import MOST_VECTOR_MARKS
from clustrs.plot._colors import ColorScale

# A run of cells between gaps, and the coordinate at which it starts. A cell is one unit wide.
type Block = tuple[slice, float]

_OVERVIEW = 1024


def draw_cells(
    axes: Axes,
    cells: NDArray[Any],
    rows: Sequence[Block],
    columns: Sequence[Block],
    scale: ColorScale | None = None,
    border: float = 0,
) -> None:
    """`cells` holds numbers, which `scale` colours, or else RGBA colours."""
    coloring: dict[str, Any] = {"cmap": scale.get_cmap(), "norm": scale.norm} if scale else {}
    height, width = cells.shape[:2]
    as_image = height * width > MOST_VECTOR_MARKS or max(height, width) > _OVERVIEW
    for row_span, top in rows:
        for column_span, left in columns:
            block = cells[row_span, column_span]
            y, x = top + np.arange(block.shape[0] + 1), left + np.arange(block.shape[1] + 1)
            if as_image:
                axes.add_image(CellImage(axes, block, (x[0], x[-1], y[-1], y[0]), **coloring))
            else:
                # An edge in the cell's own colour hides the seams that PDF viewers leave.
                edges: dict[str, Any] = {"edgecolors": "face", "linewidth": 0.1}
                if border:
                    edges = {"edgecolors": "white", "linewidth": border, "antialiased": True}
                axes.pcolormesh(x, y, block, shading="flat", **edges, **coloring)


class CellImage(AxesImage):
    """An image in which a pixel shows the mean of the cells that it covers, at any resolution.

    matplotlib's own would either skip most rows of a tall table or blur its columns together.
    """

    def __init__(
        self, axes: Axes, cells: NDArray[Any], extent: tuple[float, ...], **coloring: Any
    ) -> None:
        left, right, bottom, top = extent
        super().__init__(
            axes,
            interpolation="nearest",
            origin="upper",
            extent=(left, right, bottom, top),
            **coloring,
        )
        self.cells = cells
        self.set_data(pooled(cells, _OVERVIEW, _OVERVIEW))
        self.set_clip_path(axes.patch)

    def make_image(
        self, renderer: RendererBase, magnification: float = 1.0, unsampled: bool = False
    ) -> Any:
        assert self.axes is not None
        box = self.get_window_extent(renderer)
        height, width = (max(1, int(abs(side) * magnification)) for side in (box.height, box.width))
        image = AxesImage(
            self.axes,
            interpolation="nearest",
            interpolation_stage="rgba",
            origin="upper",
            extent=self.get_extent(),
        )
        image.update_from(self)
        image.set(cmap=self.get_cmap(), norm=self.norm, data=pooled(self.cells, height, width))
        return image.make_image(renderer, magnification, unsampled)


def pooled(cells: NDArray[Any], height: int, width: int) -> NDArray[Any]:
    """Means over a grid of at most this size. One is missing if most of its cells are."""
    counts = cells.shape[:2]
    if counts[0] <= height and counts[1] <= width:
        return cells
    rows, columns = (
        np.linspace(0, count, min(count, most) + 1).round().astype(np.intp)
        for count, most in zip(counts, (height, width), strict=True)
    )

    def total(values: NDArray[Any]) -> NDArray[np.float64]:
        values = np.add.reduceat(values, rows[:-1], axis=0, dtype=np.float64)
        return np.add.reduceat(values, columns[:-1], axis=1)

    sums, sizes = total(cells), np.outer(np.diff(rows), np.diff(columns))
    if not np.isnan(sums).any():
        return np.asarray(sums / (sizes if cells.ndim == 2 else sizes[..., None]))
    present = total(~np.isnan(cells))
    return total(np.nan_to_num(cells)) / np.where(2 * present >= sizes, present, np.nan)
