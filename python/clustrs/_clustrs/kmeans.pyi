from typing import Self, final

import numpy as np
from numpy.typing import NDArray

from clustrs._arrays import Floats
from clustrs._kmeans.rows import Rows

__all__ = [
    "Block",
    "Race",
    "fit",
    "fit_fuzzy",
    "greedy_trials",
    "inertia",
    "merge_means",
    "nearest",
    "next_centres",
    "predict",
    "refill",
    "transform",
]

# Each cluster's weight, and its mean.
type _Means = tuple[NDArray[np.float64], NDArray[np.float64]]

def fit(
    rows: Rows,
    k: int,
    *,
    init: str = "k-means++",
    centres: Floats | None = None,
    draws: NDArray[np.float64] | None = None,
    restarts: int | None = None,
    max_iterations: int = 300,
    tolerance: float = 0.0,
    shift_tolerance: float | None = None,
    algorithm: str = "lloyd",
    single_precision_centres: bool = False,
    seed: int = 0,
) -> tuple[NDArray[np.uint32], NDArray[np.float64], float, int, bool]: ...
def fit_fuzzy(
    rows: Rows,
    k: int,
    fuzziness: float,
    *,
    centres: Floats | None = None,
    max_iterations: int = 0,
    tolerance: float = 0.0,
    seed: int = 0,
) -> tuple[NDArray[np.float64], NDArray[np.float64], float, int, bool]: ...
def predict(rows: Rows, centres: Floats) -> NDArray[np.uint32]: ...
def nearest(rows: Rows, centres: Floats) -> tuple[NDArray[np.uint32], NDArray[np.float64]]: ...
def inertia(rows: Rows, centres: Floats) -> float: ...
def transform(rows: Rows, centres: Floats) -> NDArray[np.float64]: ...
def merge_means(first: _Means, second: _Means) -> _Means: ...
def next_centres(centres: Floats, metric: str, to: _Means | None = None) -> NDArray[np.float64]: ...
def refill(
    farthest: list[tuple[int, float]], sizes: list[int], metric: str
) -> list[tuple[int, int]]: ...
def greedy_trials(k: int) -> int: ...

@final
class Block:
    def __new__(cls, rows: Rows) -> Self: ...
    def step(self, centres: Floats, moves: list[tuple[int, int]] = ...) -> tuple[_Means, int]: ...
    def labels(self) -> NDArray[np.uint32]: ...
    def inertia(self) -> float: ...
    def distances(self) -> NDArray[np.float64]: ...
    def plus_plus(self, draws: NDArray[np.float64], trials: int) -> list[int]: ...

@final
class Race:
    def __new__(cls) -> Self: ...
    def add(self, rows: Rows, drawn: Floats) -> None: ...
    def scores(self, rows: Rows, draws: NDArray[np.float64]) -> NDArray[np.float64]: ...
    def weights(self, rows: Rows) -> NDArray[np.float64]: ...
