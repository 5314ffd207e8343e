"""Turns a caller's table into a Dask array whose blocks are whole rows."""

# mypy: allow-untyped-calls

from typing import Any

import dask.array as da
import numpy as np
from dask.array.utils import meta_from_array
from dask.base import is_dask_collection

from clustrs._arrays import as_doubles, as_floats
from clustrs._tables.names import Names
from clustrs._tables.recipe import Recipe
from clustrs._tables.table import TableLike, read_table
from clustrs.dask._tasks import LazyArray

_SAMPLED_ROWS = 1000


def is_lazy(data: Any) -> bool:
    return is_dask_collection(data)


def is_lazy_frame(data: Any) -> bool:
    return is_lazy(data) and hasattr(data, "to_dask_array")


def as_array(data: Any, what: str) -> LazyArray:
    """A Dask array of real numbers. Blocks of unknown length are counted, which reads them."""
    if is_lazy_frame(data):
        dtypes = list(data.dtypes) if data.ndim == 2 else [data.dtype]
        if unusable := [dtype for dtype in dtypes if dtype.kind not in "biuf"]:
            raise TypeError(f"{what} must hold real numbers, not {unusable[0]}")
        single = all(dtype == np.float32 for dtype in dtypes)
        data = data.astype(np.float32 if single else np.float64).to_dask_array()
    array = data if is_lazy(data) else da.from_array(as_floats(data, what))
    if array.dtype.kind not in "biufO":
        raise TypeError(f"{what} must hold real numbers, not {array.dtype}")
    if "sparse" in type(meta_from_array(array)).__module__:
        raise ValueError(f"{what} has sparse blocks, which are not supported; make them dense")
    return array.copy().compute_chunk_sizes() if np.isnan(array.size) else array


def as_matrix(data: Any, what: str) -> LazyArray:
    array = as_array(data, what)
    if array.ndim != 2:
        raise ValueError(f"{what} must have 2 dimensions, not {array.ndim}")
    return array


def read_observations(
    data: TableLike, weights: Any, recipe: Recipe, names: Any
) -> tuple[LazyArray, LazyArray | None, Names]:
    """The observations as rows, their weights in the same blocks, and the variables."""
    rows, variables = _read_variables(data, recipe, names)
    array = observations_of(rows, recipe, "the table") if is_lazy(data) else rows
    if weights is None:
        return array, None, variables
    vector = as_array(weights if is_lazy(weights) else as_doubles(weights, "weights"), "weights")
    if vector.shape != array.shape[:1]:
        raise ValueError(
            f"weights must have one number for each of the {len(array)} observations, "
            f"not the shape {vector.shape}"
        )
    if is_lazy_frame(rows) and is_lazy_frame(weights) and vector.chunks[0] == array.chunks[0]:
        # Read apart, each could repeat a merge or shuffle, and get its rows in its own order.
        meta = dict.fromkeys(range(array.shape[1] + 1), float)
        both = rows.map_partitions(_side_by_side, weights, align_dataframes=False, meta=meta)
        both = both.to_dask_array(lengths=array.chunks[0])
        return both[:, :-1].astype(array.dtype), both[:, -1], variables
    return array, vector.rechunk(array.chunks[:1]), variables


def _side_by_side(partition: Any, weights: Any) -> Any:
    columns = partition.astype(float).set_axis(range(partition.shape[1]), axis=1)
    columns[partition.shape[1]] = weights.astype(float).to_numpy()
    return columns


def _read_variables(data: TableLike, recipe: Recipe, names: Any) -> tuple[Any, Names]:
    """The part of the table that holds the variables, and their names."""
    if not is_lazy(data):
        table = recipe.read(data, names)
        return whole_rows(da.from_array(table.values)), table.variables
    if not is_lazy_frame(data):
        if names is not None:
            raise TypeError("names must be a column of a Dask dataframe; lazy labels have no names")
        array = as_matrix(data, "the table")
        return array, Names.numbered(array.shape[recipe.of == "rows"])
    if recipe.of != "rows":
        raise ValueError("of='columns' needs an array; pass table.to_dask_array(lengths=True)")
    frame = data.to_frame() if data.ndim == 1 else data
    # The first rows tell which columns are variables, by the rules for any frame.
    for partition in frame.partitions:
        if len(sample := partition.map_partitions(_first_rows, meta=frame).compute()):
            break
    variables = read_table(sample, names=names).variables
    columns = variables.to_list() if variables.given else list(frame.columns[-len(variables) :])
    return frame[columns], variables


def _first_rows(partition: Any) -> Any:
    return partition.head(_SAMPLED_ROWS)


def observations_of(data: Any, recipe: Recipe, what: str) -> LazyArray:
    if recipe.of not in ("rows", "columns"):
        raise ValueError(f"of must be 'rows' or 'columns', not {recipe.of!r}")
    array = as_matrix(data, what)
    if array.size == 0:
        raise ValueError(f"{what} is empty: its shape is {array.shape}")
    return whole_rows(array if recipe.of == "rows" else array.T)


def whole_rows(array: LazyArray) -> LazyArray:
    """Join split columns. If the blocks would grow past Dask's usual size, they get fewer rows."""
    if array.numblocks[1] == 1:
        return array
    usual = da.core.normalize_chunks(("auto", -1), array.shape, dtype=np.dtype(float))[0][0]
    return array.rechunk({0: usual, 1: -1} if array.chunksize[0] > usual else {1: -1})
