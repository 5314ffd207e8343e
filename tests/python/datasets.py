"""Seeded tables, with and without ties."""

import numpy as np
from sklearn.datasets import load_digits, load_iris

SCIPY_METHODS = ["single", "complete", "average", "weighted", "centroid", "median", "ward"]
TIED = ["grid", "integers", "iris", "digits", "binary", "duplicates", "rounded"]
CONTINUOUS = ["noise", "mixture", "heavy-tails"]


def make(kind, rows=200, columns=5, seed=0):
    rng = np.random.default_rng(seed)
    noise = rng.normal(size=(rows, columns))
    match kind:
        case "noise":
            return noise
        case "mixture":
            return noise + 6 * rng.normal(size=(7, columns))[rng.integers(7, size=rows)]
        case "heavy-tails":
            return rng.standard_t(1.5, size=(rows, columns))
        case "grid":
            side = round(rows**0.5)
            return rng.permutation(np.indices((side, side)).reshape(2, -1).T + 1.0)
        case "integers":
            return rng.integers(1, 6, size=(rows, columns)).astype(float)
        case "iris":
            return rng.permutation(load_iris().data)
        case "digits":
            return rng.permutation(load_digits().data)[:rows]
        case "binary":
            return (rng.random((rows, 24)) < 0.4).astype(float)
        case "duplicates":
            return noise[rng.integers(rows // 3, size=rows)]
        case "rounded":
            return noise.round(1)
    raise ValueError(kind)


def assert_same_tree(actual, expected, atol=0.0):
    np.testing.assert_array_equal(actual[:, [0, 1, 3]], expected[:, [0, 1, 3]])
    np.testing.assert_allclose(actual[:, 2], expected[:, 2], rtol=1e-9, atol=atol)
