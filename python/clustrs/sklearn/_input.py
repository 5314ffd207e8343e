"""scikit-learn's checks of a table, as both estimators need them."""

from typing import Any

from sklearn.utils.validation import validate_data

from clustrs._arrays import as_floats, has_masked_cells


def validated(estimator: Any, X: Any, **checks: Any) -> Any:
    """Masked cells become NaN. Those are left to the extension, whose errors name the cell."""
    table = as_floats(X, "X") if has_masked_cells(X) else X
    return validate_data(estimator, table, **{"ensure_all_finite": False} | checks)
