"""Pairwise distances: a drop-in for `scipy.spatial.distance`.

`pdist`, `cdist` and `squareform` are ours. Any other name is looked up in SciPy.
"""

import math
from itertools import combinations, product
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from clustrs._arrays import Floats, as_floats, has_masked_cells
from clustrs._clustrs import distance as _native
from clustrs._extras import require
from clustrs._metrics import MetricLike, is_python_metric, native_metric, python_metric

__all__ = ["cdist", "pdist", "squareform"]


def pdist(
    X: ArrayLike,
    metric: MetricLike = "euclidean",
    *,
    out: NDArray[Any] | None = None,
    dtype: DTypeLike | None = None,
    **kwargs: Any,
) -> NDArray[Any]:
    """The distances between all rows of a table, as a condensed vector.

    Parameters
    ----------
    X : (n, d) array_like
        The observations. Masked cells count as NaN.
    metric : str or callable
        Any of SciPy's metrics or their aliases; ``manhattan``, ``maximum``, ``pearson``,
        ``spearman``, ``kendall`` or ``power``; or a function of two rows.
    out : ndarray, optional
        A C-contiguous array of the result's shape and dtype, to fill and return.
    dtype : {"float64", "float32"}
        How the result is stored. The arithmetic is float64 either way.
    **kwargs
        The metric's arguments: ``w``, ``p``, ``r``, ``V`` or ``VI``.

    Returns
    -------
    (n (n - 1) / 2,) ndarray
        The pairs (0, 1), (0, 2), ..., (1, 2), ... An undefined distance is NaN.

    Examples
    --------
    >>> pdist([[0, 0], [3, 4], [9, 12]])
    array([ 5., 15., 10.])
    """
    if out is None and dtype is None:
        distances = _native.pairwise_if_plain(metric, kwargs, X)
        if distances is not None:
            return distances
    return _pairwise({"X": X}, metric, out, dtype, kwargs)


def cdist(
    XA: ArrayLike,
    XB: ArrayLike,
    metric: MetricLike = "euclidean",
    *,
    out: NDArray[Any] | None = None,
    dtype: DTypeLike | None = None,
    **kwargs: Any,
) -> NDArray[Any]:
    """The distance from each row of `XA` to each row of `XB`, as a matrix.

    The other arguments are those of `pdist`. Variances are estimated from both tables together.

    Examples
    --------
    >>> cdist([[0], [10]], [[1], [3]], "manhattan")
    array([[1., 3.],
           [9., 7.]])
    """
    if out is None and dtype is None and XB is not None:
        distances = _native.pairwise_if_plain(metric, kwargs, XA, XB)
        if distances is not None:
            return distances
    return _pairwise({"XA": XA, "XB": XB}, metric, out, dtype, kwargs)


def _pairwise(
    data: dict[str, ArrayLike],
    metric: MetricLike,
    out: NDArray[Any] | None,
    dtype: DTypeLike | None,
    arguments: dict[str, Any],
) -> NDArray[Any]:
    in_python = is_python_metric(metric)
    tables: list[NDArray[Any]] = []
    for name, table in data.items():
        as_given = in_python and not has_masked_cells(table)
        tables.append(np.asanyarray(table) if as_given else as_table(table, name))
        if tables[-1].ndim != 2:
            raise ValueError(f"{name} must be a 2-dimensional array, not {tables[-1].shape}")
    first, last = tables[0], tables[-1]
    if first.shape[1] != last.shape[1]:
        raise ValueError(f"XA has {first.shape[1]} columns but XB has {last.shape[1]}")
    shape = (len(first), len(last)) if len(tables) == 2 else (math.comb(len(first), 2),)
    stored = np.dtype(np.float64 if dtype is None else dtype)
    if stored != np.float64 and stored != np.float32:
        raise ValueError(f"dtype must be float64 or float32, not {stored}")
    if out is not None:
        _check_out(out, shape, stored)
        tables = [table.copy() if np.may_share_memory(table, out) else table for table in tables]

    if in_python:
        function, tables = python_metric(metric, tables, arguments)
        out = np.empty(shape, stored) if out is None else out
        cells = np.asarray(out).reshape(-1)
        pairs = product(*tables) if len(tables) == 2 else combinations(tables[0], 2)
        for index, (u, v) in enumerate(pairs):
            cells[index] = function(u, v)
        return out
    native = native_metric(str(metric), arguments)
    second = tables[1] if len(tables) == 2 else None
    return _native.pairwise(tables[0], second, native, stored.itemsize == 4 if out is None else out)


def as_table(data: ArrayLike, name: str) -> Floats:
    """Like `as_floats`, but types that float32 holds exactly take half the room."""
    if type(data) is np.ndarray and data.dtype.kind in "biuf" and data.itemsize <= 2:
        data = data.astype(np.float32, order="C")
    return as_floats(data, name)


def _check_out(out: NDArray[Any], shape: tuple[int, ...], dtype: np.dtype[Any]) -> None:
    if not isinstance(out, np.ndarray):
        raise TypeError(f"out must be a NumPy array, not {type(out).__name__}")
    if out.shape != shape:
        raise ValueError(f"out has shape {out.shape}, but the result has shape {shape}")
    if out.dtype != dtype:
        raise ValueError(f"out holds {out.dtype}, not {dtype}; for float32, pass dtype='float32'")
    if not out.flags.carray:
        raise ValueError("out must be C-contiguous, aligned and writable")


def squareform(X: ArrayLike, force: str = "no", checks: bool = True) -> NDArray[Any]:
    """Turn a condensed vector of distances into a square matrix, or the reverse.

    Parameters
    ----------
    X : array_like
        Either form. Its dtype is kept.
    force : {"no", "tomatrix", "tovector"}
        Refuse input that is in the other form already.
    checks : bool
        Whether a matrix must be symmetric with a zero diagonal, up to rounding. The upper triangle
        is what is returned.

    Examples
    --------
    >>> squareform([1, 4, 3])
    array([[0, 1, 4],
           [1, 0, 3],
           [4, 3, 0]])
    """
    if force == "no" and (converted := _native.squareform(X, checks)) is not None:
        return converted
    cells = np.ascontiguousarray(as_floats(X, "X") if hasattr(X, "_mask") else X)
    wanted = {"tomatrix": 1, "tovector": 2}.get(force.lower(), cells.ndim)
    if cells.ndim > 2 or cells.ndim != wanted:
        raise ValueError(f"X has {cells.ndim} dimensions, which does not suit force={force!r}")
    if cells.ndim == 2 and cells.shape[0] != cells.shape[1]:
        raise ValueError(f"a distance matrix must be square, not {cells.shape}")
    if (converted := _native.squareform(cells, checks)) is not None:
        return converted
    dtype = cells.dtype
    if checks and cells.ndim == 2:
        squareform(as_floats(cells.real, "X"))
    if dtype.kind in "iuf" and dtype.itemsize <= 8 and cells.flags.aligned:
        return squareform(cells.view(f"u{dtype.itemsize}"), checks=False).view(dtype)
    # For a rare dtype, convert the positions instead, with 0 for the diagonal.
    positions = squareform(np.arange(1, cells.size + 1).reshape(cells.shape), checks=False)
    return np.asarray(np.insert(cells.ravel(), 0, 0)[positions])


def __getattr__(name: str) -> Any:
    if name.startswith("_"):
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(require("scipy.spatial.distance", "scipy"), name)
