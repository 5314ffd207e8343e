"""A distance matrix in blocks."""

# mypy: allow-untyped-calls

from functools import partial
from typing import Any

import dask.array as da
import numpy as np
from numpy.typing import DTypeLike, NDArray

from clustrs import distance
from clustrs._arrays import as_floats
from clustrs._clustrs import scaling
from clustrs._metrics import MetricLike, metric_name
from clustrs.dask._inputs import as_matrix
from clustrs.dask._tasks import LazyArray, aligned, as_task, summarize

_ESTIMATED = {"seuclidean": "V", "mahalanobis": "VI"}


def cdist(
    XA: Any,
    XB: Any,
    metric: MetricLike = "euclidean",
    *,
    chunks: Any = "auto",
    dtype: DTypeLike | None = None,
    **kwargs: Any,
) -> LazyArray:
    """The distance from each row of `XA` to each row of `XB`, as a lazy Dask array.

    No distance is computed until its block is needed. Without ``V`` or ``VI``, ``seuclidean`` and
    ``mahalanobis`` read all of both tables now, once, to estimate it.

    Parameters
    ----------
    XA, XB : Dask array, Dask dataframe or array_like
        The observations, in any chunks. Columns correspond by position.
    metric, dtype, **kwargs
        As for `clustrs.cdist`.
    chunks : "auto", int or pair
        The shape of the result's blocks. ``"auto"`` gives equal blocks, as Zarr needs, of at most
        Dask's ``array.chunk-size``.

    Examples
    --------
    >>> import dask.array as da
    >>> cdist(da.arange(2, chunks=1)[:, None], [[1], [3]], "manhattan").compute()
    array([[1., 3.],
           [0., 2.]])
    """
    if "out" in kwargs:
        raise TypeError("a lazy result takes no out; call its to_zarr() or store()")
    first, second = as_matrix(XA, "XA"), as_matrix(XB, "XB")
    name = metric_name(metric)
    needs_estimate = name in _ESTIMATED and kwargs.get(_ESTIMATED[name]) is None
    # Tables of no rows check the arguments, with nothing to estimate from.
    columns = first.shape[1]
    stand_in = np.eye(columns) if needs_estimate and name == "mahalanobis" else np.ones(columns)
    trial = kwargs | ({_ESTIMATED[name]: stand_in} if needs_estimate else {})
    nothing = np.empty((0, columns)), np.empty((0, second.shape[1]))
    meta = distance.cdist(*nothing, metric, dtype=dtype, **trial)

    shape = len(first), len(second)
    if 0 in shape:
        return da.empty(shape, dtype=meta.dtype, chunks=-1)
    sides = da.core.normalize_chunks(chunks, shape, dtype=meta.dtype)
    if isinstance(chunks, str):
        # Beside a short table, "auto" alone would gather too many rows of the long one.
        sides = min(sides[0][0], first.chunksize[0]), min(sides[1][0], second.chunksize[0])
    first, second = first.rechunk((sides[0], -1)), second.rechunk((sides[1], -1))
    units = None
    if needs_estimate:
        measure = partial(_summarize_block, name == "mahalanobis")
        summary = summarize(da.concatenate([first, second]), measure, scaling.merge, "moments")
        units, estimate = scaling.estimate(summary)
        kwargs = kwargs | {_ESTIMATED[name]: estimate}
    measure_block = partial(_distances, units, kwargs | {"metric": metric, "dtype": meta.dtype})
    return da.blockwise(
        *(measure_block, "ij", first, "ik", second, "jk"),
        align_arrays=False,
        concatenate=True,
        token="clustrs-cdist",
        meta=meta,
    )


def _summarize_block(with_products: bool, block: Any) -> Any:
    with as_task():
        return (
            scaling.summarize(as_floats(block, "the table"), with_products) if len(block) else None
        )


def _distances(
    units: NDArray[np.float64] | None, arguments: dict[str, Any], first: Any, second: Any
) -> NDArray[Any]:
    with as_task():
        if units is not None:
            first = scaling.apply(as_floats(first, "XA"), aligned(units))
            second = scaling.apply(as_floats(second, "XB"), aligned(units))
        return distance.cdist(first, second, **arguments)
