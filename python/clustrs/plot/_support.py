"""Bootstrap support, written beside the links of a dendrogram. Lengths are in points."""

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import NDArray

from clustrs._clustrs.tree import Layout
from clustrs._tables.support import Bootstrap
from clustrs.plot import _text as text
from clustrs.plot._canvas import INCH, one_of

_SIZE = 6.5
_STRONG = "#b2182b"
_WEAK = "#4d4d4d"


class SupportLabels:
    def __init__(self, result: Bootstrap, layout: Layout, which: str | None, least: float) -> None:
        one_of("support", which, ("au", "bp", "both", None))
        if not 0 <= least <= 1:
            raise ValueError(f"min_support must be from 0 to 1, not {least}")
        has_au = len(result.scales) > 1
        if which in ("au", "both") and not has_au:
            raise ValueError("AU needs a bootstrap at several scales; pass support='bp'")
        which = which or ("au" if has_au else "bp")
        kinds = ["au", "bp"] if which == "both" else [which]
        merges = layout.link_nodes - len(result.names)
        values = np.column_stack([getattr(result, kind)[merges] for kind in kinds])
        # The root is in every replicate, so its support says nothing.
        links = np.flatnonzero((values[:, 0] >= least) & (merges < len(result.au) - 1))
        # The largest clusters choose their places first.
        self._links = links[np.argsort(-result.tree.Z[merges[links], 3], kind="stable")]
        self._layout, self._strong = layout, values[self._links, 0] >= 0.95
        self._texts = ["/".join(f"{100 * v:.0f}" for v in row) for row in values[self._links]]
        self._heading = f"{'/'.join(kinds).upper()} support (%)"
        self._width = text.widest(self._texts, _SIZE, bold=True)

    def pitch(self, upright: bool) -> float:
        """The distance between tips that leaves room for the labels."""
        if len(self._layout.tip_nodes) > text.MOST_NAMES:
            return 0
        return 0.75 * self._width if upright else 2 * _SIZE

    def draw(self, axes: Axes, upright: bool, settle_layout: bool) -> None:
        heading = axes.set_title(
            self._heading, loc="right", size=_SIZE + 1, color=_WEAK, **text.PLAIN
        )
        if settle_layout:
            axes.figure.draw_without_rendering()  # type: ignore[union-attr]
        pair = (self._layout.link_positions, self._layout.link_heights)
        corners = np.dstack(pair if upright else pair[::-1])
        to_points = INCH / axes.figure.dpi
        drawn = axes.transData.transform(corners.reshape(-1, 2)).reshape(-1, 4, 2) * to_points
        ends = drawn[:, :3].reshape(-1, 2), drawn[:, 1:].reshape(-1, 2)
        lines = np.hstack([np.minimum(*ends) - 0.4, np.maximum(*ends) + 0.4])
        frame = np.multiply(axes.bbox.extents, to_points) + np.array([-2, -2, 2, 2])
        taken = np.empty((0, 4))
        for link, label, strong in zip(self._links, self._texts, self._strong, strict=True):
            half = np.array([text.widest([label], _SIZE, bold=strong), _SIZE + 0.6]) / 2
            offsets = _CANDIDATES * (half + 0.9)
            offsets = offsets if upright else _CANDIDATES[:, ::-1] * (half + 0.9)
            centers = drawn[link, 1:3].mean(axis=0) + offsets
            boxes = np.hstack([centers - half, centers + half])
            free = ~_meet(boxes, taken).any(axis=1)
            free &= (boxes[:, :2] >= frame[:2]).all(axis=1) & (boxes[:, 2:] <= frame[2:]).all(
                axis=1
            )
            if not free.any():
                continue
            crossings = _meet(boxes, lines).sum(axis=1)
            best = np.where(free, crossings + 0.35 * _REMOTENESS, np.inf).argmin()
            taken = np.vstack([taken, boxes[best]])
            axes.annotate(
                label,
                tuple(corners[link, 1:3].mean(axis=0)),
                tuple(offsets[best]),
                textcoords="offset points",
                size=_SIZE,
                ha="center",
                va="center",
                color=_STRONG if strong else _WEAK,
                weight="bold" if strong else "normal",
                in_layout=False,
                bbox={"fc": axes.get_facecolor(), "lw": 0, "pad": 0, "alpha": 0.85}
                if crossings[best]
                else None,
                **text.PLAIN,
            )
        if left_out := len(self._texts) - len(taken):
            heading.set_text(f"{self._heading}; no room for {left_out}")


# Where a label may stand, from the middle of its link, in halves of its own size: along the tips,
# then along the heights.
_CANDIDATES = np.array([[1, 1], [-1, 1], [0, -1], [1, -1], [-1, -1], [0, 1], [0, 0], [0, -3]])
_REMOTENESS = np.array([0, 0, 0, 0.5, 0.5, 0.5, 0.5, 4])


def _meet(boxes: NDArray[np.float64], others: NDArray[np.float64]) -> NDArray[np.bool_]:
    """Whether each of `boxes` overlaps each of `others`. A box is left, bottom, right, top."""
    apart = (boxes[:, None, :2] >= others[:, 2:]) | (boxes[:, None, 2:] <= others[:, :2])
    return np.asarray(~apart.any(axis=2))
