"""Any table that a caller may pass, as numbers with names."""

import re
from collections.abc import Hashable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from clustrs._arrays import Floats, as_doubles, as_floats
from clustrs._tables import frames
from clustrs._tables.names import Names, names_along

# A NumPy array, a nested list, or a pandas, polars or Arrow frame.
type TableLike = Any
type Of = Literal["rows", "columns"]

_POSITION = re.compile(r"\b(row|column) (\d+)\b")


@dataclass(frozen=True, eq=False)
class Table:
    """`values` has one observation in each row, whichever way the caller's table lay."""

    values: Floats
    observations: Names
    variables: Names
    of: Of = "rows"

    def with_values(self, values: Floats) -> Table:
        return replace(self, values=values)

    def has_gaps(self) -> bool:
        # A minimum is NaN if any cell is, and needs no mask of the table's size.
        return bool(np.isnan(self.values.min()))

    def names_both_sides_alike(self) -> bool:
        rows, columns = self.observations, self.variables
        return rows.given and len(rows) == len(columns) and rows.to_text() == columns.to_text()

    def refuse_missing(self, what: str) -> None:
        if self.has_gaps():
            row, column = np.unravel_index(self.values.argmin(), self.values.shape)
            with self.naming_errors():
                raise ValueError(
                    f"row {row}, column {column} of {what} is missing; drop it, fill it in, or "
                    "pass missing='pairwise'"
                )

    def naming_errors(self) -> AbstractContextManager[None]:
        """A ``with`` block in which the extension's errors get this table's names."""
        return naming_errors(self.observations, self.variables, self.of)


def read_table(
    data: TableLike,
    *,
    of: Of = "rows",
    names: Any = None,
    variables: Names | None = None,
    what: str = "the table",
) -> Table:
    """Read `data`. A C-ordered float32 or float64 array is neither copied nor scanned.

    Missing cells become NaN. `names` is the column of a frame that names its rows, or a list of
    row names. With `variables`, the data must have those variables: they are picked by name where
    both sides have names, and any others are ignored. `what` is the table's name in messages.
    """
    if of not in ("rows", "columns"):
        raise ValueError(f"of must be 'rows' or 'columns', not {of!r}")
    if type(data).__name__ == "Distances":
        raise TypeError(f"{what} must be the data itself here, not its Distances")
    is_column = isinstance(names, Hashable) and not isinstance(names, range)
    wanted = variables if of == "rows" else None
    frame = None if type(data) is np.ndarray else frames.as_frame(data, wanted)
    if frame is not None:
        values, rows, columns = frames.split(frame, names if is_column else None, wanted, what)
    else:
        values = _two_dimensional(data, what, keep_layout=of == "columns")
        rows, columns = map(Names.numbered, values.shape)
    if names is not None and (frame is None or not is_column):
        rows = Names.coerce(names, len(rows))
    if 0 in values.shape:
        raise ValueError(
            f"{what} is empty: it has {len(rows)} rows and {len(columns)} columns of values"
        )
    if of == "columns":
        values, rows, columns = values.T, columns, rows
    if variables is not None:
        side = "columns" if of == "rows" else "rows"
        positions = columns.positions_of(variables, f"the {side} of {what}")
        if positions is not None:
            values, columns = values[:, positions], variables
    return Table(as_floats(values, what), rows, columns, of)


def read_weights(weights: Any, observations: Names) -> NDArray[np.float64]:
    """One weight for each observation: by name where both have names, or else by position."""
    values = as_doubles(weights, "weights")
    positions = None
    if values.ndim == 1 and (names := names_along(weights)).indexed:
        positions = names.positions_of(observations, "the weights")
    if positions is None and values.shape != (len(observations),):
        raise ValueError(
            f"weights must have one number for each of the {len(observations)} observations, "
            f"not the shape {values.shape}"
        )
    return values if positions is None else values[positions]


def _two_dimensional(data: Any, what: str, keep_layout: bool) -> Any:
    values = as_floats(data, what, keep_layout)
    if values.ndim != 2:
        hint = "; pass x[:, None] for one variable, or x[None] for one row"
        raise ValueError(
            f"{what} must have 2 dimensions, not {values.ndim}{hint if values.ndim == 1 else ''}"
        )
    return values


@contextmanager
def naming_errors(
    observations: Names, variables: Names | None = None, of: Of = "rows", new: Names | None = None
) -> Iterator[None]:
    """Rewrite ``row 2`` and ``column 3`` in the extension's errors as the caller knows them.

    Wrap only the call into the extension: a message that has names already would be misread.
    The `new` observations are numbered after the others.
    """

    def rename(match: re.Match[str]) -> str:
        is_observation, position = match[1] == "row", int(match[2])
        names = observations if is_observation else variables
        side = "row" if is_observation == (of == "rows") else "column"
        if is_observation and new is not None and position >= len(observations):
            names, side, position = new, f"new {side}", position - len(observations)
        known = names is not None and names.given and position < len(names)
        return f"{side} {names.quote(position) if names and known else position}"

    try:
        yield
    except ValueError as error:
        error.args = (_POSITION.sub(rename, str(error)),)
        raise
