from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from clustrs._arrays import Floats
from clustrs._clustrs.distance import Metric
from clustrs._clustrs.linkage import Method

__all__ = [
    "anova",
    "assign",
    "bootstrap",
    "dispersion",
    "fit_support",
    "hclust",
    "silhouette",
]

def hclust(
    data: Floats, metric: Metric, method: Method, weights: NDArray[np.float64] | None
) -> NDArray[np.float64]: ...
def silhouette(
    data: Floats, metric: Metric | None, labels: NDArray[np.uintp]
) -> tuple[NDArray[np.float64], NDArray[np.uintp]]: ...
def anova(data: Floats, labels: NDArray[np.uintp]) -> NDArray[np.float64]: ...
def dispersion(data: Floats, labels: NDArray[np.uintp]) -> tuple[float, float]: ...
def assign(
    new_rows: Floats,
    data: Floats,
    labels: NDArray[np.uintp],
    metric: Metric,
    method: Method,
    weights: NDArray[np.float64] | None,
) -> tuple[NDArray[np.uintp], NDArray[np.float64]]: ...
def bootstrap(
    data: Floats,
    metric: Metric,
    method: Method,
    weights: NDArray[np.float64] | None,
    resampling: tuple[int, Sequence[float], int],
) -> tuple[
    NDArray[np.float64], NDArray[np.float64], list[tuple[float, int]], NDArray[np.int64]
]: ...
def fit_support(counts: Sequence[int], sizes: Sequence[tuple[float, int]]) -> list[float]: ...
