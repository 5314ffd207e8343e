"""Splits a pandas, polars or Arrow frame into row names and numbers."""

import numbers
import re
import sys
from collections.abc import Hashable, Iterator, Sequence
from decimal import Decimal
from typing import Any, Literal, Protocol

import numpy as np
from numpy.typing import NDArray

from clustrs._tables.names import Names, as_list, duplicates, listing
from clustrs._warnings import warn_user

type Kind = Literal["integer", "float32", "number", "text", "categorical", "other"]

_NUMERIC = ("integer", "float32", "number")
_IDENTIFIER = re.compile(
    r"(?i:|unnamed: 0|index|case|isolate|patient|sample|specimen|strain|subject|(.*[\W_])?id)"
    r"|.*[a-z](ID|Id)"
)
# What pandas and polars call a column that has no title.
_UNTITLED = re.compile(r"|Unnamed: \d+|_duplicated_\d+")
_TOTAL = re.compile(r"(?i)\s*((grand )?totals?|sum)\W*")
# Also a limit of detection, or a percentage.
_NUMBER = re.compile(r"\s*([<>≤≥]=?\s*)?[-+]?(\d[\d.,]*|\.\d+)([eE][-+]?\d+)?\s*%?\s*")


class Frame(Protocol):
    """What is needed of a frame. Columns go by position, since their names may repeat."""

    index: Names
    columns: Names
    kinds: list[Kind]

    def dtype(self, column: int) -> object: ...
    def cells(self, column: int) -> list[Any]:
        """The column as Python objects, with None where a cell is missing."""

    def numbers(self, columns: list[int], dtype: type) -> NDArray[Any]: ...


def as_frame(data: Any, wanted: Names | None = None) -> Frame | None:
    """Wrap a frame or a series. Anything else gives None.

    A series is one column, unless its index has the `wanted` columns: then it is one row.
    """
    pandas = sys.modules.get("pandas")
    if pandas and isinstance(data, pandas.DataFrame | pandas.Series):
        if data.ndim == 1:
            is_row = (
                wanted is not None and len(wanted) > 1 and set(wanted.values) <= set(data.index)
            )
            data = data.to_frame().T if is_row else data.to_frame()
        return _PandasFrame(data)
    if hasattr(data, "collect_schema") and hasattr(data, "collect"):
        raise TypeError("the table is a lazy frame; pass table.collect()")
    if hasattr(data, "to_dask_array"):
        raise TypeError("the table is a Dask dataframe; pass table.compute(), or use clustrs.dask")
    if hasattr(data, "__arrow_c_stream__"):
        return _ArrowFrame(data)
    return None


def split(
    frame: Frame, names: Hashable, wanted: Names | None, what: str
) -> tuple[NDArray[Any], Names, Names]:
    """Return the numbers, the row names and the column names.

    `names` is the column that holds the row names, if the caller chose one. With `wanted`, only
    those columns are read, in that order.
    """
    titles = frame.columns.to_list()
    needed = set(wanted.to_list()) if wanted and wanted.given and frame.columns.given else None
    if names is not None:
        if titles.count(names) != 1:
            problem = "is not among" if names not in titles else "occurs twice in"
            raise ValueError(f"names={names!r} {problem} the columns of {what}: {listing(titles)}")
        naming: int | None = titles.index(names)
    else:
        naming = 0 if _starts_with_names(frame, titles, needed) else None
    rows = frame.index
    if naming is not None:
        index = rows.as_plain() if rows.indexed else None
        rows = Names(frame.cells(naming), titles[naming], index=index)

    used = [column for column in range(len(titles)) if column != naming]
    columns = frame.columns
    if naming is not None:
        kept = columns.values
        kept = kept[used] if hasattr(kept, "nlevels") else [titles[column] for column in used]  # type: ignore[call-overload]
        columns = Names(kept) if columns.given else Names.numbered(len(used))
    if wanted is not None:
        positions = columns.positions_of(wanted, f"the columns of {what}")
        used = used if positions is None else [used[position] for position in positions]
        columns = wanted if wanted.given or positions is not None else columns
    if unusable := [column for column in used if frame.kinds[column] not in _NUMERIC]:
        raise _not_numeric(frame, unusable, rows, what)
    if wanted is None:
        for doubt in _doubts(frame, titles, used, rows, names is not None):
            warn_user(doubt)
    single = all(frame.kinds[column] == "float32" for column in used)
    if not used:
        return np.empty((len(rows), 0)), rows, columns
    return frame.numbers(used, np.float32 if single else np.float64), rows, columns


def _starts_with_names(frame: Frame, titles: list[Any], needed: set[Any] | None) -> bool:
    if not titles or frame.kinds[0] not in ("text", "categorical"):
        return False
    if needed is not None and titles[0] in needed:
        return False
    cells = frame.cells(0)
    named = all(isinstance(cell, str) for cell in cells) and len(set(cells)) == len(cells)
    # Digits alone are the usual look of identifiers that were kept as text on purpose.
    return named and (all(map(str.isdigit, cells)) or not _mostly_numbers(cells))


def _mostly_numbers(cells: Sequence[Any]) -> bool:
    present = [str(cell) for cell in cells if cell is not None]
    return 2 * sum(bool(_NUMBER.fullmatch(cell)) for cell in present) > len(present)


def _not_numeric(frame: Frame, columns: list[int], rows: Names, what: str) -> Exception:
    column, *others = columns
    titles = frame.columns.to_list()
    subject = f"column {frame.columns.quote(column)} of {what}"
    as_names = f"pass names={titles[column]!r} if it names the rows"
    also = f" (nor can {listing([titles[other] for other in others])} be used)" if others else ""
    if frame.kinds[column] == "other":
        return TypeError(
            f"{subject} holds {frame.dtype(column)}, not real numbers{also}; "
            f"drop it, convert it, or {as_names}"
        )
    if frame.kinds[column] == "categorical":
        return ValueError(
            f"{subject} is categorical{also}; drop it, turn it into numbers or 0/1 columns, "
            f"or {as_names}"
        )
    cells = frame.cells(column)
    if _mostly_numbers(cells):
        row = next((row for row, cell in enumerate(cells) if not _reads_as_number(cell)), None)
        cause = "" if row is None else f", because row {rows.quote(row)} holds {cells[row]!r}"
        return ValueError(
            f"{subject} looks numeric but was read as text{cause}{also}; convert it, tell the "
            f"file reader the marks for missing values and decimals, or {as_names}"
        )
    repeated = duplicates(cells) if column == 0 else []
    cause = f", and repeats {listing(repeated)}" if repeated else ""
    if column == 0 and None in cells:
        cause = f", and is empty in row {rows.quote(cells.index(None))}"
    return ValueError(f"{subject} holds text{cause}{also}; drop it, or {as_names}")


def _reads_as_number(cell: Any) -> bool:
    try:
        float(0 if cell is None else cell)
    except TypeError, ValueError:
        return False
    return True


def _doubts(
    frame: Frame, titles: list[Any], used: list[int], rows: Names, has_names: bool
) -> Iterator[str]:
    """What a spreadsheet or a file reader may have left in the frame, that would pass for data."""
    if not len(rows) or not titles:
        return
    if len(titles) == 1 and (separator := re.search("[;\t]", str(titles[0]))):
        yield (
            f"the only column is called {titles[0]!r}; if the file has several, tell its reader "
            f"that the separator is {separator[0]!r}"
        )
    if not has_names and len(used) > 1 and is_identifier(frame, used[0], title := titles[used[0]]):
        yield (
            f"column {title!r} looks like an identifier, but is being used as a variable; "
            f"pass names={title!r} if it names the rows"
        )
    if _UNTITLED.fullmatch(str(titles[-1])) and set(frame.cells(len(titles) - 1)) == {None}:
        yield (
            f"the last column, {titles[-1]!r}, has no title and no values, but counts as a "
            "variable, which enlarges distances; drop it if it comes from trailing separators"
        )
    if isinstance(last := rows.values[-1], str) and _TOTAL.fullmatch(last):
        yield f"the last row, {last!r}, is being used as data; drop it if it adds up the others"


def is_identifier(frame: Frame, column: int, title: Any) -> bool:
    if frame.kinds[column] == "integer" and isinstance(title, str) and _IDENTIFIER.fullmatch(title):
        cells = frame.cells(column)
        return len(set(cells)) == len(cells)
    return False


def _kind_of_objects(cells: list[Any]) -> Kind:
    types = set(map(type, cells)) - {type(None)}
    if all(issubclass(kind, numbers.Real | Decimal | np.bool_) for kind in types):
        return "number"
    return "text" if any(issubclass(kind, str | bytes) for kind in types) else "other"


class _PandasFrame:
    """Read directly: narwhals refuses repeated column names, and is slow on a wide frame."""

    def __init__(self, frame: Any) -> None:
        self._frame = frame
        self._dtypes = frame.dtypes.tolist()
        self.index = Names.from_index(frame.index)
        self.columns = Names.from_index(frame.columns)
        self.kinds = [self._kind(column, dtype) for column, dtype in enumerate(self._dtypes)]

    def _kind(self, column: int, dtype: Any) -> Kind:
        if dtype.kind in "iu":
            return "integer"
        if dtype.kind in "fb":
            return "float32" if getattr(dtype, "char", "") == "f" else "number"
        if dtype.name == "category":
            return "categorical"
        return _kind_of_objects(self.cells(column)) if dtype.kind in "OUS" else "other"

    def dtype(self, column: int) -> object:
        return self._dtypes[column]

    def cells(self, column: int) -> list[Any]:
        series = self._frame.iloc[:, column]
        return [None if gap else cell for cell, gap in zip(series, series.isna(), strict=True)]

    def numbers(self, columns: list[int], dtype: type) -> NDArray[Any]:
        if any(self._dtypes[column].kind not in "iufb" for column in columns):
            return np.array([self.cells(column) for column in columns], dtype).T
        whole = columns == list(range(len(self.columns)))
        frame = self._frame if whole else self._frame.iloc[:, columns]
        if all(isinstance(self._dtypes[column], np.dtype) for column in columns):
            return np.asarray(frame.to_numpy(dtype))
        return np.asarray(frame.astype(dtype))


class _ArrowFrame:
    """A polars frame, or anything else that exports Arrow data."""

    def __init__(self, data: Any) -> None:
        import narwhals.stable.v2 as nw

        index = None
        if type(data).__module__.startswith("polars"):
            data = data.to_frame() if hasattr(data, "to_frame") else data
            titles = data.columns
        else:
            import pyarrow

            columns = {"": data} if isinstance(data, pyarrow.ChunkedArray) else data
            data, index = _without_pandas_index(pyarrow.table(columns))
            titles = data.column_names
            data = data.rename_columns([str(column) for column in range(len(titles))])
        self._frame = nw.from_native(data, eager_only=True)
        self._keys = self._frame.columns
        self._dtypes = self._frame.schema.dtypes()
        self.index = index or Names.numbered(len(self._frame))
        self.columns = Names(titles)
        self.kinds = [self._kind(column, dtype) for column, dtype in enumerate(self._dtypes)]

    def _kind(self, column: int, dtype: Any) -> Kind:
        import narwhals.stable.v2 as nw

        if dtype.is_integer():
            return "integer"
        if dtype.is_numeric() or dtype == nw.Boolean:
            return "float32" if dtype == nw.Float32 else "number"
        if dtype in (nw.Categorical, nw.Enum):
            return "categorical"
        return _kind_of_objects(self.cells(column))

    def dtype(self, column: int) -> object:
        return self._dtypes[column]

    def cells(self, column: int) -> list[Any]:
        return list(self._frame.get_column(self._keys[column]).to_list())

    def numbers(self, columns: list[int], dtype: type) -> NDArray[Any]:
        import narwhals.stable.v2 as nw

        table: NDArray[Any] = np.empty((len(columns), len(self._frame)), dtype)
        for target, column in zip(table, columns, strict=True):
            kind, series = self._dtypes[column], self._frame.get_column(self._keys[column])
            plain = (kind.is_float() or kind.is_integer()) and kind not in (nw.Int128, nw.UInt128)
            target[:] = series.to_numpy() if plain else series.to_list()
        return table.T


def _without_pandas_index(table: Any) -> tuple[Any, Names | None]:
    """Arrow stores the index of a pandas frame as trailing columns, noted in its metadata."""
    levels = (table.schema.pandas_metadata or {}).get("index_columns", [])
    levels = [level for level in levels if level in table.column_names]
    if not levels:
        return table, None
    cells = [as_list(table[level]) for level in levels]
    title = None if len(levels) > 1 or levels[0].startswith("__index_level") else levels[0]
    names = cells[0] if len(levels) == 1 else list(zip(*cells, strict=True))
    return table.drop_columns(levels), Names(names, title)
