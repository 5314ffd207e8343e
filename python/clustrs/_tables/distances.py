"""Distances between the rows or columns of a table."""

import math
from collections.abc import Iterable
from dataclasses import replace
from typing import Any, cast

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from clustrs._arrays import Floats, as_floats
from clustrs._clustrs.distance import pairwise_complete
from clustrs._extras import require
from clustrs._linkage import defined_distances, looks_like_distances
from clustrs._metrics import MetricLike
from clustrs._tables.names import Names, listing
from clustrs._tables.recipe import Made, Missing, Recipe, Standardize
from clustrs._tables.scaling import standardized
from clustrs._tables.table import Of, Table, TableLike, naming_errors
from clustrs.distance import squareform


class Distances(Made):
    """The distances between all pairs of observations, from `dist`.

    ``np.asarray(distances)`` is the condensed vector, which SciPy's functions take.

    Parameters
    ----------
    condensed : array_like
        The upper triangle, row by row, as from ``pdist``.
    names : sequence, optional
        The observations' names.

    Examples
    --------
    >>> Distances([1, 4, 3], ["a", "b", "c"]).square().tolist()
    [[0.0, 1.0, 4.0], [1.0, 0.0, 3.0], [4.0, 3.0, 0.0]]
    """

    def __init__(
        self,
        condensed: ArrayLike,
        names: Names | Iterable[Any] | None = None,
        *,
        recipe: Recipe | None = None,
    ) -> None:
        self.condensed: Floats = as_floats(condensed, "the distances")
        """The upper triangle, row by row."""
        pairs = self.condensed.size
        count = math.isqrt(2 * pairs) + 1
        if self.condensed.ndim != 1 or math.comb(count, 2) != pairs:
            raise ValueError(
                f"shape {self.condensed.shape} is not that of the n (n - 1) / 2 distances between "
                "n observations; to cluster a vector's values, pass it as one column, x[:, None]"
            )
        self._names = Names.coerce(names, count)
        self._recipe = recipe or Recipe(metric="precomputed")

    def square(self) -> NDArray[Any]:
        """The full symmetric matrix."""
        return squareform(self.condensed)

    def to_pandas(self) -> Any:
        """The full matrix as a pandas frame, with the names on both sides."""
        pandas, index = require("pandas", "tables"), self._names.to_pandas()
        return pandas.DataFrame(self.square(), index, index, copy=False)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        return self.condensed.astype(dtype or self.condensed.dtype, copy=bool(copy))

    def __repr__(self) -> str:
        names = f" ({listing(self.names)})" if self._names.given else ""
        return f"<Distances between {len(self._names)} {self.of}{names}; {self._recipe.describe()}>"


def dist(
    table: TableLike,
    metric: MetricLike | None = None,
    *,
    of: Of = "rows",
    names: Any = None,
    standardize: Standardize | None = None,
    missing: Missing = "pairwise",
    **metric_arguments: Any,
) -> Distances:
    """Compute the distances between all rows, or all columns, of a table.

    Takes O(n² d) time and 4 n² bytes.

    Parameters
    ----------
    table : array or frame
        A NumPy array, or a pandas, polars or Arrow frame. NaN, null and masked cells are missing.
    metric : str or callable, default "euclidean"
        Anything that `pdist` takes, such as ``"manhattan"``, ``"pearson"`` or ``"spearman"``; R's
        ``"binary"``; or ``"precomputed"`` if the table is a square matrix of distances.
    of : {"rows", "columns"}
        Which are the observations. The others are the variables.
    names : column label or sequence, optional
        The column that names the rows, or the names themselves. By default they come from a first
        column of unique text, or else from the index.
    standardize : str, optional
        Rescales each variable first: ``"z"``, ``"minmax"``, ``"divide-range"``, ``"divide-sd"``,
        ``"divide-mean"`` or ``"divide-max"``.
    missing : {"pairwise", "error"}
        ``"pairwise"`` compares each pair on the variables that both have, as R does.
    **metric_arguments
        ``p``, ``r``, ``w``, ``V`` or ``VI``, as for `pdist`.

    Raises
    ------
    ValueError
        If a column is not numeric or a distance is undefined. The message has the names.

    Examples
    --------
    >>> dist([[11, 10, 1], [13, 13, 3], [2, 4, None]], "manhattan").condensed.tolist()
    [7.0, 22.5, 30.0]
    """
    recipe = Recipe().updated(
        metric, metric_arguments, of=of, names=names, standardize=standardize, missing=missing
    )
    return as_distances(*observe(table, recipe, names, metric))


def observe(
    data: Any, recipe: Recipe, names: Any = None, stated: MetricLike | None = None
) -> tuple[Table | Distances, Recipe]:
    """Read an argument that may be a table or distances. A table comes back standardised.

    `stated` is the metric that this very call was given. One that is only remembered does not
    tell whether a square table is data.
    """
    if isinstance(data, Distances):
        return data, recipe
    if recipe.metric == "precomputed":
        if recipe.standardize or recipe.metric_arguments:
            raise ValueError("precomputed distances take neither standardize nor metric arguments")
        return _from_square(data, recipe, names), recipe
    table = recipe.read(data, names)
    if not recipe.square_is_data and may_be_distances(table):
        if stated is None:
            raise ValueError(
                "the table is square, and symmetric or triangular like a distance matrix; "
                "pass metric='precomputed' if it is one, or metric='euclidean' if it is data "
                "(to dist(), if this function takes no metric)"
            )
        recipe = replace(recipe, square_is_data=True)
    if recipe.metric is None:
        recipe = replace(recipe, metric="euclidean")
    return standardized(table, recipe.standardize), recipe.fitted_to(table, stated)


def as_distances(observed: Table | Distances, recipe: Recipe) -> Distances:
    if isinstance(observed, Distances):
        return observed
    condensed: Floats
    with observed.naming_errors():
        if recipe.is_native:
            condensed = pairwise_complete(observed.values, recipe.native_metric())
        else:
            condensed = defined_distances(
                observed.values, recipe.metric or "", recipe.metric_arguments
            )
    return Distances(condensed, observed.observations, recipe=replace(recipe, method=None))


def is_flat(data: Any) -> bool:
    if isinstance(data, list | tuple):
        return len(data) > 0 and np.ndim(data[0]) == 0
    return isinstance(data, np.ndarray) and data.ndim == 1 and data.size > 0


def names_of(observed: Table | Distances) -> Names:
    return observed.observations if isinstance(observed, Table) else observed._names


def _from_square(data: Any, recipe: Recipe, names: Any) -> Distances:
    if is_flat(data):
        return Distances(data, names, recipe=recipe)
    table = recipe.read(data, names)
    rows, columns = table.observations, table.variables
    if len(rows) != len(columns):
        raise ValueError(
            f"precomputed distances must be square, not {len(rows)} by {len(columns)}; "
            "if this is data, pass a metric such as metric='euclidean'"
        )
    if set(rows.to_list()) == set(columns.to_list()):
        positions = columns.positions_of(rows, "the columns of the distance matrix")
        if positions is not None:
            table = replace(table, values=table.values[:, positions], variables=rows)
    rows = rows if rows.given else columns
    with naming_errors(rows, rows):
        return Distances(squareform(_completed(table)), rows, recipe=recipe)


def may_be_distances(table: Table) -> bool:
    square = _completed(table)
    if square is not table.values and table.names_both_sides_alike():
        # With such names, a pair that is missing on both sides leaves no doubt.
        square = np.nan_to_num(square)
    return looks_like_distances(square)


def _completed(table: Table) -> NDArray[Any]:
    """The cells, with what files leave out of a distance matrix: its diagonal, or one triangle.

    Zeros stand for a triangle only if both sides have the same names.
    """
    square: NDArray[Any] = table.values
    if len(square) != square.shape[1] or np.nan_to_num(square.diagonal()).any():
        return square
    if table.has_gaps():
        square = np.where(np.isnan(square), square.T, square)
        np.fill_diagonal(square, 0)
    elif table.names_both_sides_alike():
        for upper in (square, square.T):
            if not upper[-1].any() and not np.tril(upper).any():
                return cast(NDArray[Any], square + square.T)
    return square
