from typing import Any, Self, final

import numpy as np
from numpy.typing import NDArray

from clustrs._arrays import Floats

__all__ = [
    "Metric",
    "ensure_defined",
    "in_rows",
    "pairwise",
    "pairwise_complete",
    "pairwise_if_plain",
    "squareform",
    "whiten",
]

@final
class Metric:
    def __new__(
        cls,
        name: str,
        *,
        p: float | None = None,
        r: float | None = None,
        w: NDArray[np.float64] | None = None,
        V: NDArray[np.float64] | None = None,
        VI: NDArray[np.float64] | None = None,
    ) -> Self: ...
    @property
    def name(self) -> str: ...

def ensure_defined(cells: Floats, metric: Metric) -> None: ...
def pairwise(
    first: Floats, second: Floats | None, metric: Metric, out: NDArray[Any] | bool
) -> NDArray[Any]: ...
def pairwise_complete(data: Floats, metric: Metric) -> NDArray[np.float64]: ...
def pairwise_if_plain(
    metric: object, arguments: dict[str, Any], first: object, second: object = None
) -> NDArray[Any] | None: ...
def in_rows(cells: Floats) -> Floats: ...
def whiten(cells: Floats, by_columns: bool) -> tuple[Floats, NDArray[np.float64]]: ...
def squareform(distances: object, check: bool) -> NDArray[Any] | None: ...
