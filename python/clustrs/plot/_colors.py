"""Colours for groups and for numbers."""

import math
from typing import Any, Literal

import matplotlib
import numpy as np
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Colormap, Normalize, hsv_to_rgb, to_hex
from numpy.typing import NDArray

# Okabe and Ito's colours, then some of Paul Tol's: both sets are made for colour-blind readers.
PALETTE = (
    *("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00"),
    *("#332288", "#999933", "#882255", "#44aa99", "#ddcc77", "#117733"),
)
MISSING = "#a6a6a6"
INK = "#262626"

# In a table this large, a few extreme cells would leave all the others pale.
_CLIP_FROM_CELLS = 10_000
_CLIPPED_SHARE = 0.005
_QUANTILE_SAMPLE = 1 << 18


def group_colors(count: int, first: int = 0) -> list[str]:
    """`count` different colours, which begin at number `first` of the palette if they fit in it."""
    if count <= len(PALETTE):
        return [PALETTE[(first + group) % len(PALETTE)] for group in range(count)]
    # Steps of the golden angle keep successive hues far apart.
    more = np.arange(count - len(PALETTE))
    shades = np.column_stack([more * 0.381966 % 1, 0.35 + more % 2 * 0.4, 0.95 - more % 3 * 0.2])
    return [*PALETTE, *map(to_hex, hsv_to_rgb(shades))]


def readable_on(backgrounds: NDArray[np.float64]) -> NDArray[np.str_]:
    """Black or white, for text on each of these RGBA colours."""
    luminance = backgrounds[..., :3] ** 2.2 @ [0.2126, 0.7152, 0.0722]
    return np.where(luminance > 0.23, "black", "white")


class ColorScale(ScalarMappable):
    """The colours of an array's numbers."""

    def __init__(
        self,
        values: NDArray[Any],
        cmap: str | Colormap,
        limits: tuple[float | None, float | None] = (None, None),
        center: float | None = None,
        clip: bool = False,
    ) -> None:
        least, most = value_range(values)
        low, high = _bulk(values) if clip and values.size > _CLIP_FROM_CELLS else (least, most)
        if low == high:
            low, high = least, most
        if center is not None:
            given = [limit for limit in limits if limit is not None]
            reach = max(abs(end - center) for end in given or (low, high))
            low, high = center - reach, center + reach
        if low == high:
            low, high = low - (abs(low) or 1), high + (abs(high) or 1)
        low, high = (own if to is None else to for own, to in zip((low, high), limits, strict=True))
        if not (low < high and math.isfinite(high - low)):
            raise ValueError(f"vmin must be below vmax, and both finite, not {low} and {high}")
        colors = matplotlib.colormaps.get_cmap(cmap)
        if colors.get_bad()[3] == 0:
            colors = colors.with_extremes(bad=MISSING)
        super().__init__(Normalize(low, high), colors)
        if center is not None and None not in limits and center - low != high - center:
            if not low < center < high:
                raise ValueError(f"center={center} must lie between vmin={low} and vmax={high}")
            self.set_norm(matplotlib.colors.TwoSlopeNorm(center, low, high))
        self._beyond = least < low, most > high

    @property
    def extend(self) -> Literal["neither", "min", "max", "both"]:
        """The ends of the colour bar that get an arrow, because some values lie beyond them."""
        below, above = self._beyond
        return ("both" if above else "min") if below else ("max" if above else "neither")


def value_range(values: NDArray[Any]) -> tuple[float, float]:
    """The least and the greatest value that is present, or zeros if none is."""
    least, most = (float(extreme.reduce(values, axis=None)) for extreme in (np.fmin, np.fmax))
    return (0.0, 0.0) if math.isnan(least) else (least, most)


def straddles_zero(values: NDArray[Any]) -> bool:
    """Whether zero is the natural middle, as it is for log ratios and correlations."""
    least, most = _bulk(values)
    return min(-least, most) > 0.1 * max(-least, most)


def _bulk(values: NDArray[Any]) -> tuple[float, float]:
    rows = values[:: max(1, values.size // _QUANTILE_SAMPLE)]
    present = rows[~np.isnan(rows)]
    if not present.size:
        return 0.0, 0.0
    low, high = np.quantile(present, [_CLIPPED_SHARE, 1 - _CLIPPED_SHARE])
    return float(low), float(high)
