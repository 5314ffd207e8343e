"""scikit-learn's checks of a table, as both estimators need them."""

import sys
from typing import Any

import numpy as np
from sklearn.utils.validation import validate_data

from clustrs._arrays import Floats, as_floats, has_masked_cells
from clustrs._metrics import ensure_defined

_FLOATS = np.dtype(np.float64), np.dtype(np.float32)


def unmasked(data: Any, name: str) -> Any:
    """Masked cells become NaN, where scikit-learn would read what lies under the mask."""
    return as_floats(data, name) if has_masked_cells(data) else data


def validated(estimator: Any, X: Any, reset: bool = True, **checks: Any) -> Any:
    """Cells that are not finite are left to the extension, whose errors name them."""
    # On a few rows, or a wide frame, `check_array` would take most of the time to find nothing.
    is_plain = _is_plain(X) and len(X) >= checks.get("ensure_min_samples", 1)
    checks["skip_check_array"] = is_plain
    X = validate_data(estimator, unmasked(X, "X"), reset=reset, ensure_all_finite=False, **checks)
    return X.to_numpy() if is_plain and type(X) is not np.ndarray else X


def _is_plain(X: Any) -> bool:
    """Whether it is an array or a pandas frame of one type of float, and not empty."""
    if type(X) is np.ndarray:
        return X.ndim == 2 and X.size > 0 and X.dtype in _FLOATS
    if type(X) is not getattr(sys.modules.get("pandas"), "DataFrame", None) or X.empty:
        return False
    return set(X.dtypes.to_numpy()) in [{dtype} for dtype in _FLOATS]


def finite(table: Any) -> Floats:
    """For a use of the table that would let NaN through."""
    cells = as_floats(table, "X")
    ensure_defined(cells, "euclidean", {})
    return cells
