"""The result of k-means on Dask."""

# mypy: allow-untyped-calls

from collections.abc import Callable
from functools import partial
from typing import Any

import dask.array as da
import numpy as np
from numpy.typing import NDArray

from clustrs._kmeans.crisp import KMeansPartition
from clustrs._kmeans.problem import Problem
from clustrs._tables.names import Names, listing
from clustrs._tables.table import TableLike
from clustrs.dask._inputs import is_lazy, is_lazy_frame, observations_of
from clustrs.dask._lloyd import Run
from clustrs.dask._tasks import aligned, as_task, first_rows


class LazyPartition:
    """The result of `clustrs.dask.kmeans`. What has an entry for each row is lazy.

    It holds no data on the workers: computing `labels` reads the table again.

    Attributes
    ----------
    labels : Dask array, or Dask series for a dataframe
        Each observation's cluster.
    centers : array of shape (k, variables)
        As for `clustrs.kmeans`, like `inertia`, `n_iter` and `converged`.
    sizes : array of int
        The number of observations in each cluster.
    weights : array of float
        Each cluster's total weight, which is its size unless the observations had weights.
    """

    def __init__(self, problem: Problem, run: Run, table: Any) -> None:
        self.centers, self.inertia = run.centres, run.inertia
        self.sizes, self.weights = run.sizes, run.weights
        self.n_iter, self.converged = run.n_iter, run.converged
        self.k = len(run.centres)
        self._recipe, self._variables = problem.recipe, problem.table.variables
        no_labels = np.empty(0, np.int64)
        self._fitted = KMeansPartition(problem, no_labels, run.centres, run.n_iter, run.converged)
        self.labels = self.predict(table)

    def predict(self, new_rows: TableLike) -> Any:
        """The label of each new observation's nearest centre.

        A Dask array gives a lazy array, a Dask dataframe a lazy series with its index, and a table
        in memory a NumPy array. Columns are matched and standardised as in `clustrs.kmeans`.
        """
        return self._map(self._fitted.predict, new_rows, "cluster", np.int64)

    def distances(self, new_rows: TableLike) -> Any:
        """Each observation's distance to its nearest centre, as lazy as `predict`."""
        return self._map(self._fitted.distances, new_rows, "distance", np.float64)

    def centers_to_pandas(self) -> Any:
        """The centres as a pandas frame, with the variables' names as its columns."""
        return self._fitted.centers_to_pandas()

    def _map(self, measure: Callable[[Any], NDArray[Any]], rows: Any, name: str, dtype: Any) -> Any:
        if not is_lazy(rows):
            return measure(rows)
        if is_lazy_frame(rows) and self._recipe.of == "rows":
            from dask.dataframe.dispatch import make_meta

            frame = rows.to_frame() if rows.ndim == 1 else rows
            if self._variables.given and (columns := Names.from_index(frame.columns)).given:
                columns.positions_of(self._variables, "the columns of new_rows")
            task = partial(_measure_partition, measure, name, dtype)
            return frame.map_partitions(task, meta=task(make_meta(frame)))
        array = observations_of(rows, self._recipe, "new_rows")
        Names.numbered(array.shape[1]).positions_of(self._variables, "the variables of new_rows")
        return da.blockwise(
            *(partial(_measure_block, measure, self._recipe.of, dtype), "i"),
            *(array, "ij", first_rows(array), "i"),
            adjust_chunks={"i": array.chunks[0]},
            align_arrays=False,
            concatenate=False,
            token=f"clustrs-{name}",
            meta=np.empty(0, dtype),
        )

    def __repr__(self) -> str:
        ending = "" if self.converged else f", not converged in {self.n_iter} iterations"
        return (
            f"<LazyPartition of {self.sizes.sum()} {self._recipe.of} into {self.k} groups of sizes "
            f"{listing(self.sizes.tolist())}; {self._recipe.describe()}; "
            f"inertia {self.inertia:.6g}{ending}>"
        )


def _measure_block(
    measure: Callable[[Any], NDArray[Any]], of: str, dtype: Any, across: Any, start: NDArray[Any]
) -> NDArray[Any]:
    [block] = across
    if not len(block):
        return np.empty(0, dtype)
    with as_task(int(start[0]), "row" if of == "rows" else "column"):
        return aligned(measure)(block if of == "rows" else block.T)


def _measure_partition(
    measure: Callable[[Any], NDArray[Any]],
    name: str,
    dtype: Any,
    partition: Any,
    partition_info: dict[str, Any] | None = None,
) -> Any:
    import pandas as pd

    try:
        with as_task():
            found = aligned(measure)(partition) if len(partition) else np.empty(0, dtype)
    except ValueError as error:
        # The index often starts again in each partition.
        error.args = (f"in partition {(partition_info or {}).get('number')}, {error}",)
        raise
    return pd.Series(found, partition.index, name=name)
