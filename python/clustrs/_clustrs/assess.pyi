from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from clustrs._arrays import Floats
from clustrs._clustrs.distance import Metric
from clustrs._clustrs.linkage import Method
from clustrs._clustrs.tree import Dendrogram

__all__ = [
    "anova",
    "apply_scaling",
    "assign",
    "bootstrap",
    "dispersion",
    "fit_scaling",
    "fit_support",
    "hclust",
    "newick",
    "pairwise_complete",
    "schedule",
    "silhouette",
]

def pairwise_complete(data: Floats, metric: Metric) -> NDArray[np.float64]: ...
def hclust(
    data: Floats, metric: Metric, method: Method, weights: NDArray[np.float64] | None
) -> NDArray[np.float64]: ...
def fit_scaling(data: Floats, how: str) -> NDArray[np.float64]: ...
def apply_scaling(data: Floats, scales: NDArray[np.float64]) -> NDArray[np.float64]: ...
def newick(
    tree: Dendrogram, names: Sequence[str], merge_labels: Sequence[str] | None, full_heights: bool
) -> str: ...
def schedule(
    tree: Dendrogram, method: Method | None
) -> tuple[NDArray[np.int64], NDArray[np.float64]]: ...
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
