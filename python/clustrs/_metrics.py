"""Resolves a `metric` argument: a name for the vector kernel, or a Python function."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from clustrs._arrays import Floats, as_doubles
from clustrs._clustrs import distance as _native
from clustrs._clustrs.distance import Metric
from clustrs._extras import require

type MetricLike = str | Callable[..., Any]

_ARRAY_DIMENSIONS = {"w": 1, "V": 1, "VI": 2}
_BOOLEAN_ONLY = {"dice", "rogerstanimoto", "russellrao", "sokalsneath", "yule"}


def is_python_metric(metric: MetricLike) -> bool:
    """Whether `metric` is a function, or names one of SciPy's as ``test_<name>``."""
    if isinstance(metric, str):
        return metric[:5].lower() == "test_"
    if not callable(metric):
        raise TypeError(f"metric must be a name or a function, not {type(metric).__name__}")
    return True


def metric_name(metric: MetricLike) -> str:
    """The canonical name, also of SciPy's two-vector functions. Other functions have none."""
    in_python = is_python_metric(metric)
    if isinstance(metric, str):
        return Metric(metric[5:] if in_python else metric).name
    is_scipys = getattr(metric, "__module__", None) == "scipy.spatial.distance"
    return metric.__name__ if is_scipys else ""


def ensure_defined(table: Floats, metric: MetricLike, arguments: Mapping[str, Any]) -> None:
    """Name what leaves a distance undefined, which SciPy's functions may turn into a number."""
    name = metric_name(metric)
    try:
        native = native_metric(name, arguments)
    except TypeError, ValueError:  # What a function of the caller's own can take is its affair.
        return
    _native.ensure_defined(table, native)


def native_metric(name: str, arguments: Mapping[str, Any]) -> Metric:
    """The metric of that name, with SciPy's keyword arguments."""
    if not arguments:
        return Metric(name)
    given = {key: value for key, value in arguments.items() if value is not None}
    arrays: dict[str, Any] = {
        key: as_doubles(given[key], key) for key in _ARRAY_DIMENSIONS if key in given
    }
    if "VI" in arrays:
        arrays["VI"] = np.atleast_2d(arrays["VI"])
    for key, array in arrays.items():
        if array.ndim != _ARRAY_DIMENSIONS[key]:
            # An argument that the metric does not take is a TypeError, whatever its shape.
            well_shaped: dict[str, Any] = {key: np.empty((0,) * _ARRAY_DIMENSIONS[key])}
            Metric(name, **well_shaped)
            raise ValueError(f"{key} must be {_ARRAY_DIMENSIONS[key]}-dimensional: {array.shape}")
    return Metric(name, **given | arrays)


def python_metric(
    metric: MetricLike, tables: list[NDArray[Any]], arguments: Mapping[str, Any]
) -> tuple[Callable[[Any, Any], Any], list[NDArray[Any]]]:
    """A function of two rows, and the tables in the type that it should see.

    SciPy's own two-vector functions get what SciPy gives them: doubles or booleans, in which
    differences cannot wrap around, and variances estimated from all rows.
    """
    name = metric_name(metric)
    if isinstance(metric, str):
        metric = getattr(require("scipy.spatial.distance", "scipy"), name, None) or ""
        if not callable(metric):
            raise ValueError(f"SciPy has no Python version of the {name} metric")
    arguments = {
        key: value
        for key, value in arguments.items()
        if value is not None or key not in _ARRAY_DIMENSIONS
    }
    if name:
        tables = [as_doubles(table, "the table") for table in tables]
        if name in _BOOLEAN_ONLY:
            tables = [table != 0 for table in tables]
        elif name == "seuclidean" and "V" not in arguments:
            arguments["V"] = np.vstack(tables).var(axis=0, ddof=1)
        elif name == "mahalanobis" and "VI" not in arguments:
            pooled = np.vstack(tables)
            if len(pooled) <= pooled.shape[1]:
                raise ValueError("the covariance is singular: pass VI, or more rows than columns")
            arguments["VI"] = np.linalg.inv(np.atleast_2d(np.cov(pooled.T))).T
    return partial(metric, **arguments), tables
