from typing import Self, final

import numpy as np
from numpy.typing import NDArray

from clustrs._arrays import Floats
from clustrs._kmeans.rows import Rows

__all__ = [
    "Block",
    "fit",
    "fit_fuzzy",
    "greedy_trials",
    "nearest",
    "predict",
    "refill",
    "transform",
]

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
def transform(rows: Rows, centres: Floats) -> NDArray[np.float64]: ...
def refill(
    farthest: list[tuple[int, float]], sizes: list[int], metric: str
) -> list[tuple[int, int]]: ...
def greedy_trials(k: int) -> int: ...

@final
class Block:
    def __new__(cls, rows: Rows) -> Self: ...
    def step(
        self, centres: Floats
    ) -> tuple[NDArray[np.float64], NDArray[np.float64], NDArray[np.float64], int]: ...
    def labels(self) -> NDArray[np.uint32]: ...
    def inertia(self) -> float: ...
    def distances(self) -> NDArray[np.float64]: ...
    def plus_plus(self, draws: NDArray[np.float64], trials: int) -> list[int]: ...
