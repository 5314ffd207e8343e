"""Turns whatever array the caller has into one that the extension can read."""

from typing import Any, cast

import numpy as np
from numpy.typing import ArrayLike, NDArray

from clustrs._clustrs.distance import in_rows

type Floats = NDArray[np.float64] | NDArray[np.float32]

# Below this many cells, NumPy's plain copy is the quicker.
_WORTH_REORDERING = 10_000


def as_floats(data: ArrayLike, name: str, keep_layout: bool = False) -> Floats:
    """Return native, aligned, C-ordered floats, copying only if need be.

    float32 stays float32 and all else becomes float64. Masked cells and pandas' NA become NaN.
    With `keep_layout`, a table in Fortran order stays so, for a caller that wants its transpose.
    """
    if type(data) is not np.ndarray:
        data = _as_plain_array(data, name)
    dtype = data.dtype
    if dtype.kind in "cmMV":
        raise TypeError(f"{name} must hold real numbers, not {dtype}")
    if data.ndim == 2 and not data.flags.c_contiguous:
        if keep_layout and data.flags.f_contiguous:
            return as_floats(data.T, name).T
        is_readable = dtype.char in "fd" and dtype.isnative and data.flags.aligned
        if is_readable and data.size > _WORTH_REORDERING:
            return in_rows(data)
    try:
        floats: Any = np.asarray(data, np.float32 if dtype.char == "f" else np.float64, "C")
    except (TypeError, ValueError, OverflowError) as error:
        kind = TypeError if isinstance(error, TypeError) else ValueError
        raise kind(f"{name} must hold real numbers: {error}") from None
    return cast(Floats, floats if floats.flags.aligned else floats.copy())


def as_doubles(data: ArrayLike, name: str) -> NDArray[np.float64]:
    """Like `as_floats`, but always float64."""
    return as_floats(data, name).astype(np.float64, copy=False)


def has_masked_cells(data: Any) -> bool:
    """Whether `data` is a masked array, or a list of such rows, with any cell under its mask."""
    if not isinstance(data, (list, tuple)):
        return hasattr(type(data), "filled") and bool(np.ma.is_masked(data))
    # Asking each type once is much quicker than asking each row.
    may_have = any(hasattr(kind, "filled") for kind in set(map(type, data)))
    return may_have and any(map(np.ma.is_masked, data))


def _as_plain_array(data: Any, name: str) -> NDArray[Any]:
    if type(data).__module__.startswith("scipy.sparse"):
        raise ValueError(f"{name} is sparse, which is not supported here; call its toarray() first")
    if has_masked_cells(data):
        masked = np.ma.array(data)
        return np.where(masked.mask, np.nan, masked.data)
    # NumPy would first search a frame's columns for the attributes of other protocols.
    array = np.asarray(data.values if hasattr(type(data), "iloc") else data)
    if array.dtype == object and hasattr(data, "isna"):
        return np.where(data.isna(), np.nan, array)
    return array
