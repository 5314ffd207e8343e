"""scikit-learn's checks of a table, as both estimators need them."""

from typing import Any

from sklearn.utils.validation import validate_data

from clustrs._arrays import Floats, as_floats, has_masked_cells
from clustrs._metrics import ensure_defined


def unmasked(data: Any, name: str) -> Any:
    """Masked cells become NaN, where scikit-learn would read what lies under the mask."""
    return as_floats(data, name) if has_masked_cells(data) else data


def validated(estimator: Any, X: Any, **checks: Any) -> Any:
    """Cells that are not finite are left to the extension, whose errors name them."""
    return validate_data(estimator, unmasked(X, "X"), ensure_all_finite=False, **checks)


def finite(table: Any) -> Floats:
    """For a use of the table that would let NaN through."""
    cells = as_floats(table, "X")
    ensure_defined(cells, "euclidean", {})
    return cells
