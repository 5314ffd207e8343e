"""Inputs for the benchmarks."""

from pathlib import Path

import numpy as np
import pandas as pd

KINDS = ("mixture", "noise", "heavy-tails", "low-rank", "rounded")


class Unavailable(Exception):
    """A row needs data or a program that this machine lacks."""


def synthetic(kind: str, rows: int, columns: int, dtype: str = "float64") -> np.ndarray:
    rng = np.random.default_rng([rows, columns])
    if kind == "heavy-tails":
        return rng.standard_t(2, (rows, columns)).astype(dtype)
    table = rng.normal(size=(rows, columns))
    if kind == "low-rank":
        rank = max(1, min(8, columns // 2))
        table = 0.05 * table + rng.normal(size=(rows, rank)) @ rng.normal(size=(rank, columns))
    if kind in ("mixture", "rounded"):
        table += rng.normal(scale=3, size=(50, columns))[rng.integers(50, size=rows)]
    if kind == "rounded":
        table = table.round(1)
        table[rng.integers(rows, size=rows // 20)] = table[rng.integers(rows, size=rows // 20)]
    return table.astype(dtype, copy=False)


def shared(name: str) -> pd.DataFrame:
    """A real table, whose licence keeps it out of the repository."""
    path = Path(__file__).resolve().parents[2] / "shared" / "data" / f"{name}.csv"
    if not path.exists():
        raise Unavailable(f"needs ../shared/data/{name}.csv")
    return pd.read_csv(path, index_col=None if name == "iris" else 0)


def pixels() -> np.ndarray:
    """The 273,280 colours of a photograph that ships with scikit-learn."""
    from sklearn.datasets import load_sample_image

    return load_sample_image("china.jpg").reshape(-1, 3).astype("float64")
