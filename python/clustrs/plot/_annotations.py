"""The coloured strips beside a heatmap: read, matched to its names and given colours."""

import numbers
from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.colors import Colormap, ListedColormap, to_rgba_array
from numpy.typing import NDArray

from clustrs._tables import frames
from clustrs._tables.labels import read_labels
from clustrs._tables.names import Names, as_list, listing
from clustrs._tables.partition import Partition
from clustrs.plot._colors import MISSING, PALETTE, ColorScale, group_colors
from clustrs.plot._text import label

_RAMPS = ("Purples", "Greens", "Oranges", "Blues", "RdPu")


@dataclass(frozen=True, eq=False)
class Track:
    """One annotation, in the order of the table. A missing cell is None."""

    title: Hashable
    cells: list[Any]
    # The categories in the order of the legend, or None for a numeric annotation.
    levels: list[Any] | None

    @property
    def heading(self) -> str:
        return "" if self.title is None else label(self.title)


@dataclass(frozen=True, eq=False)
class Key:
    """The colours of an annotation, which its legend shows."""

    heading: str
    colors: dict[Any, Any] | ColorScale
    has_gaps: bool

    def paint(self, track: Track) -> NDArray[np.float64]:
        if isinstance(self.colors, ColorScale):
            return np.asarray(self.colors.to_rgba(np.array(track.cells, np.float64)))
        code = {level: index for index, level in enumerate([*self.colors, None])}
        table = to_rgba_array([*self.colors.values(), MISSING])
        return np.asarray(table[[code[cell] for cell in track.cells]])


def read_tracks(annotation: Any, names: Names, what: str) -> list[Track]:
    """From a vector, a `Partition`, a frame, a dict of vectors, or a dict from name to value."""
    if annotation is None:
        return []
    if isinstance(annotation, Mapping):
        if annotation and all(value is None or np.isscalar(value) for value in annotation.values()):
            cells = _along(list(annotation.values()), Names(list(annotation)), names, what)
            return read_tracks(np.array(cells, object), names, what)
        return [
            Track(title, track.cells, track.levels)
            for title, vector in annotation.items()
            for track in read_tracks(vector, names, f"{what}[{title!r}]")
        ]
    if isinstance(annotation, Partition):
        groups = read_labels(annotation)
        cells = _along(groups.codes.tolist(), groups.names, names, what)
        return [Track("cluster", cells, sorted(set(cells)))]
    is_series = hasattr(annotation, "to_frame") and not hasattr(annotation, "nlevels")
    if is_series or hasattr(annotation, "columns"):
        return _from_frame(annotation, names, what)
    if np.ndim(annotation) != 1:
        raise TypeError(
            f"{what} must be a Series, a frame, a Partition, a dict of vectors, or one value for "
            f"each of the {len(names)} names, not {type(annotation).__name__}"
        )
    cells = [None if _is_missing(cell) else cell for cell in as_list(annotation)]
    cells = _along(cells, Names.numbered(len(cells)), names, what)
    return [Track(None, cells, _levels(cells, getattr(annotation, "dtype", None), what))]


def _from_frame(annotation: Any, names: Names, what: str) -> list[Track]:
    frame = frames.as_frame(annotation)
    if frame is None:
        raise TypeError(f"{what} cannot be read from a {type(annotation).__name__}")
    is_series = not hasattr(annotation, "columns")
    titles = [annotation.name or None] if is_series else frame.columns.to_list()
    columns = [
        [None if _is_missing(cell) else cell for cell in frame.cells(column)]
        for column in range(len(titles))
    ]
    naming = _naming_column(frame, columns, names)
    own = frame.index if naming is None else Names(columns[naming], titles[naming])
    tracks = []
    for column, title in enumerate(titles):
        if column != naming:
            cells = _along(columns[column], own, names, what)
            categorical = frame.kinds[column] == "categorical"
            tracks.append(
                Track(title, cells, _levels(cells, frame.dtype(column), what, categorical))
            )
    return tracks


def _naming_column(frame: frames.Frame, columns: list[list[Any]], names: Names) -> int | None:
    """In a sample sheet that was read from a file, the names are an ordinary column."""
    wanted, titles = set(names.to_list()), frame.columns.to_list()
    if not names.given or len(columns) < 2:
        return None
    is_indexed = frame.index.given and wanted.issubset(frame.index.to_list())
    if is_indexed and frame.index.title == names.title:
        return None
    for column, (title, cells) in enumerate(zip(titles, columns, strict=True)):
        if names.title is not None and title == names.title and not wanted.isdisjoint(cells):
            return column
    is_key = frames.is_identifier(frame, 0, titles[0]) and wanted.issubset(columns[0])
    if is_key and (names.title is not None or not is_indexed):
        return 0
    if is_indexed:
        return None
    is_text = [kind in ("text", "categorical") for kind in frame.kinds]
    shared = [
        len(wanted.intersection(cells)) if text else 0
        for cells, text in zip(columns, is_text, strict=True)
    ]
    if max(shared):
        return shared.index(max(shared))
    # A text of its own in every row would be no use as a strip.
    has_other_names = is_text[0] and len(set(columns[0])) == len(columns[0]) > len(PALETTE)
    return 0 if has_other_names and not frame.index.given else None


def _along(cells: list[Any], own: Names, names: Names, what: str) -> list[Any]:
    if own.indexed and names.indexed and not set(names.values) <= set(own.values) and names.given:
        # Between two pandas objects, even the default index is matched and never assumed in order.
        own = Names(own.to_list())
    positions = own.positions_of(names, f"the labels of {what}")
    return cells if positions is None else [cells[position] for position in positions]


def _is_missing(cell: Any) -> bool:
    return cell is None or repr(cell) == "<NA>" or bool(cell != cell)


def _levels(cells: list[Any], dtype: Any, what: str, categorical: bool = False) -> list[Any] | None:
    present = set(cells) - {None}
    stated = as_list(getattr(dtype, "categories", ())) if hasattr(dtype, "ordered") else []
    if stated:
        return [level for level in stated if level in present]
    kinds = set(map(type, present))
    numeric = bool not in kinds and all(issubclass(kind, numbers.Real | Decimal) for kind in kinds)
    if numeric and present and not categorical:
        if not np.isfinite(np.array(list(present), np.float64)).all():
            raise ValueError(f"{what} has an infinite value; make it finite or missing")
        # Whole numbers that count up from 0 or 1, and repeat, are the codes of groups.
        codes = any(present == set(range(first, first + len(present))) for first in (0, 1))
        if not (codes and len(present) <= min(len(PALETTE), len(cells) - 1)):
            return None
    return sorted(present, key=lambda level: (type(level).__name__ if not numeric else "", level))


def choose_keys(tracks: list[Track], chosen: Mapping[Any, Any]) -> dict[Track, Key]:
    """The key of each track. Tracks of one title and kind, on the two axes, share theirs."""
    titles = [track.title for track in tracks]
    if unknown := [title for title in chosen if title not in titles]:
        raise ValueError(
            f"annotation_colors names {listing(unknown)}, but the annotations are "
            f"{listing(titles) or 'not given'}"
        )
    families: dict[Any, list[Track]] = {}
    for track in tracks:
        family = track if track.title is None else (track.title, track.levels is None)
        families.setdefault(family, []).append(track)

    keys: dict[Track, Key] = {}
    used_colors = used_ramps = 0
    for members in families.values():
        first, cells = members[0], [cell for track in members for cell in track.cells]
        choice = chosen.get(first.title)
        colors: dict[Any, Any] | ColorScale
        if isinstance(choice, str | Colormap) or (first.levels is None and choice is None):
            if not all(isinstance(cell, numbers.Real | Decimal | None) for cell in cells):
                raise TypeError(
                    f"annotation {first.title!r} has categories, so its annotation_colors must be "
                    "a dict from category to colour, not a colour map"
                )
            ramp = choice or _ramp(used_ramps)
            colors, used_ramps = ColorScale(np.array(cells, np.float64), ramp), used_ramps + 1
        else:
            stated = (track.levels or sorted(set(track.cells) - {None}) for track in members)
            levels = list(dict.fromkeys(level for some in stated for level in some))
            colors = _level_colors(first.title, levels, choice, used_colors)
            used_colors += len(levels)
        keys |= dict.fromkeys(members, Key(first.heading, colors, None in cells))
    return keys


def _ramp(index: int) -> Colormap:
    # Without the palest end, which would look like a gap in the strip.
    return ListedColormap(colormaps[_RAMPS[index % len(_RAMPS)]](np.linspace(0.12, 1, 256)))


def _level_colors(title: Hashable, levels: list[Any], choice: Any, first: int) -> dict[Any, Any]:
    if choice is None:
        return dict(zip(levels, group_colors(len(levels), first), strict=True))
    if not isinstance(choice, Mapping):
        raise TypeError(
            f"annotation_colors[{title!r}] must be a dict from category to colour, or the name of "
            f"a colour map, not {type(choice).__name__}"
        )
    if lacking := [level for level in levels if level not in choice]:
        raise ValueError(f"annotation_colors[{title!r}] has no colour for {listing(lacking)}")
    return {level: choice[level] for level in levels}
