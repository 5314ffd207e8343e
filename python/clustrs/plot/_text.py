"""Labels: keeping them plain, measuring them and keeping them apart. Lengths are in points."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from matplotlib.axis import Axis
from matplotlib.font_manager import FontProperties
from matplotlib.textpath import text_to_path
from numpy.typing import ArrayLike, NDArray

from clustrs._tables.names import Names

# Without these, a name such as "$1_a$" would be typeset as a formula.
PLAIN: dict[str, Any] = {"parse_math": False, "usetex": False}
FONT_SIZE = 9.0
SMALLEST_FONT = 5.0
# The distance from one label to the next, in font sizes.
LEADING = 1.25
# More names than this make a figure too large to print, so they are shown only on request.
MOST_NAMES = 200

_LONGEST_NAME = 100


def label(name: object) -> str:
    """`name` on one line. One that would dwarf the picture loses its middle."""
    text, half = " ".join(str(name).split()), _LONGEST_NAME // 2
    return text if len(text) <= _LONGEST_NAME else f"{text[: half - 1]}…{text[-half:]}"


def labels_of(names: Names, positions: ArrayLike) -> list[str]:
    texts = names.to_text()
    return [label(texts[position]) for position in np.asarray(positions).tolist()]


def number(value: float, spec: str = ".12g") -> str:
    """`value` with a true minus sign, which a value that rounds to zero does not get."""
    text = format(value, spec)
    if text.startswith("-") and text[1:] == format(0.0, spec):
        return text[1:]
    return text.replace("-", "\N{MINUS SIGN}")


def widest(texts: Iterable[str], size: float, *, bold: bool = False) -> float:
    font = FontProperties(size=size, weight="bold" if bold else None)
    widths = (text_to_path.get_text_width_height_descent(t, font, False)[0] for t in set(texts))
    # Hinting widens small text on a coarse screen.
    return 1.08 * max(widths, default=0.0)


def font_for(count: int, largest: float = FONT_SIZE) -> float:
    """The size at which `count` stacked labels fill a page, within what prints well."""
    return min(largest, max(6.0, 520 / LEADING / max(count, 1)))


def name_ticks(
    axis: Axis, places: ArrayLike, texts: Sequence[str], size: float, *, upright: bool = False
) -> None:
    axis.set_tick_params(length=0, pad=3, labelsize=size, labelrotation=90 if upright else 0)
    centred: dict[str, Any] = {"va": "center"} if axis is axis.axes.yaxis else {}
    axis.set_ticks(places, texts, **PLAIN, **centred)
    axis.set_ticks([], minor=True)


def spread(wanted: NDArray[np.float64], step: float, length: float) -> NDArray[np.float64]:
    """Places near the ascending `wanted`, at least `step` apart, within 0 to `length`."""
    offsets = step * np.arange(len(wanted))
    slack = wanted - offsets
    pushed_on, pushed_back = np.maximum.accumulate(slack), np.minimum.accumulate(slack[::-1])[::-1]
    last = length - step * (len(wanted) - 0.5)
    return np.asarray(np.clip((pushed_on + pushed_back) / 2, step / 2, last) + offsets)


def counted(count: int, things: str) -> str:
    """Such as ``"20,000 rows"``, from the plural `things`."""
    return f"{count:,} {things if count != 1 else things[:-1]}"
