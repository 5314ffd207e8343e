"""Draws the links of a tree."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from numpy.typing import NDArray

from clustrs.plot._canvas import MOST_VECTOR_MARKS

# A path for each link is slow, while one path for all would overflow the rasteriser.
_LINKS_PER_PATH = 200


def draw_links(
    axes: Axes,
    positions: NDArray[np.float64],
    heights: NDArray[np.float64],
    *,
    upright: bool,
    color: str,
    width: float,
) -> None:
    """Each row of `positions` and `heights` has the four corners of one link."""
    if not len(positions):
        return
    # The fifth point lifts the pen.
    points = np.full((len(positions), 5, 2), np.nan)
    points[:, :4] = np.dstack((positions, heights) if upright else (heights, positions))
    starts = range(0, len(points), _LINKS_PER_PATH)
    lines = LineCollection(
        [points[start : start + _LINKS_PER_PATH].reshape(-1, 2) for start in starts],
        colors=color,
        linewidths=width,
        joinstyle="miter",
        rasterized=len(points) > MOST_VECTOR_MARKS,
    )
    axes.add_collection(lines, autolim=False)


def height_limits(heights: NDArray[np.float64], headroom: float) -> tuple[float, float]:
    low, high = float(heights.min(initial=0)), float(heights.max(initial=0))
    return low, high + (headroom * (high - low) or 1.0)


def line_width(pitch: float) -> float:
    """For leaves that stand `pitch` points apart."""
    return min(0.9, max(0.45, pitch / 6))
