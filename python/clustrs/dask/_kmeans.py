"""k-means on a Dask array or dataframe."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, Literal

import dask.array as da
import numpy as np

from clustrs._arrays import Floats
from clustrs._clustrs import scaling
from clustrs._kmeans.problem import Problem, tolerance, warn_if_empty, whole_number
from clustrs._tables.names import Names
from clustrs._tables.recipe import Recipe, Standardize
from clustrs._tables.scaling import Scaling
from clustrs._tables.table import Of, Table, TableLike
from clustrs.dask import _starts
from clustrs.dask._inputs import is_lazy, is_lazy_frame, read_observations
from clustrs.dask._lloyd import lloyd
from clustrs.dask._partition import LazyPartition
from clustrs.dask._parts import Part, Parts
from clustrs.dask._tasks import LazyArray

_STARTS = {
    "k-means||": _starts.scalable_plus_plus,
    "k-means++": _starts.scalable_plus_plus,
    "random": _starts.random_rows,
    "spss": _starts.spss,
}


def kmeans(
    table: TableLike,
    k: int,
    *,
    init: Literal["k-means||", "k-means++", "random", "spss"] | TableLike = "k-means||",
    n_init: int | Literal["auto"] = "auto",
    max_iter: int = 300,
    tol: float = 0.0,
    algorithm: Literal["lloyd"] = "lloyd",
    metric: str = "euclidean",
    weights: Any = None,
    seed: int = 0,
    of: Of = "rows",
    standardize: Standardize | None = None,
    names: Any = None,
    persist: bool | Literal["auto"] = "auto",
) -> LazyPartition:
    """Split the observations of a Dask array or dataframe into `k` clusters around their means.

    The iterations are exact, and run now. Each sends the centres to every block and gets a mean
    and a weight back for each cluster; the rows stay where they are.

    Parameters
    ----------
    table : Dask array or dataframe
        The numbers, none of them missing, in any chunks.
    k, max_iter, tol, metric, seed, of, standardize
        As for `clustrs.kmeans`.
    init : "k-means||", "random", "spss" or array of shape (k, variables)
        k-means|| takes seven passes; ``"k-means++"`` means the same here. ``"spss"`` visits one
        block at a time.
    n_init : int or "auto"
        How many random starts to try; the lowest inertia wins. ``"auto"`` is 1.
    algorithm : "lloyd"
        Hartigan and Wong's algorithm moves one row at a time, so it cannot be spread out.
    weights : array, Dask array or Dask series, optional
        How many times each observation counts. They are matched to the rows by position.
    names : column name, optional
        A dataframe's column that names the rows, and is not a variable.
    persist : bool or "auto"
        Whether workers keep their prepared blocks during the call. If not, each pass reads the
        table from its source. ``"auto"`` keeps them if they fit in half of the workers' memory.

    Raises
    ------
    ValueError
        As for `clustrs.kmeans`. A row is given by its position in the whole table.

    Examples
    --------
    >>> import dask.array as da
    >>> found = kmeans(da.from_array([[0], [1], [10], [11]], chunks=3), 2, init=[[0], [8]])
    >>> found.centers.tolist(), found.labels.compute().tolist()
    ([[0.5], [10.5]], [0, 0, 1, 1])
    """
    k, max_iter = whole_number(k, "k", 1), whole_number(max_iter, "max_iter", 0)
    restarts = 1 if n_init == "auto" else whole_number(n_init, "n_init", 1)
    seed, tol = whole_number(seed, "seed", 0), tolerance(tol)
    if str(algorithm).lower() not in ("lloyd", "forgy"):
        raise ValueError(f"only algorithm='lloyd' can be spread over blocks, not {algorithm!r}")
    if isinstance(init, str) and init.lower() not in _STARTS:
        raise ValueError(f"init must be 'k-means||', 'random', 'spss' or the centres, not {init!r}")
    if persist not in (True, False, "auto"):
        raise ValueError(f"persist must be True, False or 'auto', not {persist!r}")
    # A table of one cell has the engine check the other arguments before any block is read.
    problem = Problem.read([[0]], metric, None, of, standardize, None)
    recipe, metric = problem.recipe.updated(None, {}, names=names), problem.rows.metric

    array, weights, variables = read_observations(table, weights, recipe, names)
    header = Table(np.empty((0, len(variables))), Names.numbered(0), variables, of)
    problem = replace(problem, table=header, recipe=recipe)
    _ensure_enough_rows(k, array, weights)
    given = None
    if not isinstance(init, str):
        given = problem.start(init.compute() if is_lazy(init) else init, k)

    with header.naming_errors():
        problem = replace(problem, scaling=_fit_scaling(array, weights, recipe))
        parts = Parts.of(array, weights, metric, problem.scaling, k)
        if parts.fit_in_memory() if persist == "auto" else persist:
            parts = parts.kept()
        starts = _pick_starts(parts, k, init.lower(), restarts, seed) if given is None else [given]
        runs = (lloyd(parts, start, max_iter, tol) for start in starts)
        best = min(runs, key=lambda run: run.inertia)
    if best.converged:
        warn_if_empty(best.weights, k)
    rows = table if is_lazy_frame(table) else array if of == "rows" else array.T
    return LazyPartition(problem, best, rows)


def _pick_starts(parts: Parts, k: int, init: str, restarts: int, seed: int) -> Iterator[Floats]:
    for start in range(1 if init == "spss" else restarts):
        yield _STARTS[init](parts, k, (seed, start))


def _ensure_enough_rows(k: int, array: LazyArray, weights: LazyArray | None) -> None:
    count = len(array) if weights is None else int(da.count_nonzero(weights).compute())
    if count == 0:
        raise ValueError("invalid weights: all are zero; at least one must be positive")
    if k > count:
        which = " of positive weight" if count < len(array) else ""
        raise ValueError(
            f"invalid k: it must be from 1 to the {count} observations{which}, not {k}"
        )


def _fit_scaling(array: LazyArray, weights: LazyArray | None, recipe: Recipe) -> Scaling:
    if recipe.standardize is None:
        return Scaling()
    parts = Parts.of(array, weights, "euclidean", Scaling(), 1)
    summary = parts.summarize(_summarize_part, scaling.merge, "moments")
    return Scaling(scaling.fit_summary(summary, recipe.standardize))


def _summarize_part(part: Part) -> Any:
    part.check()
    present = part.rows.values[part.present]
    return scaling.summarize(present, False) if len(present) else None
