"""Puts our functions in the place of SciPy's."""

import importlib
import importlib.util
from typing import Any, Self

from clustrs._extras import require

_MODULES = {
    "scipy.cluster.hierarchy": "clustrs.hierarchy",
    "scipy.cluster.vq": "clustrs.vq",
    "scipy.spatial.distance": "clustrs.distance",
}


class patch_scipy:
    """Rebind SciPy's clustering functions to ours, for good or for a ``with`` block.

    This covers `scipy.cluster.hierarchy`, `scipy.cluster.vq`, and `pdist`, `cdist` and `squareform`
    in `scipy.spatial.distance`. It reaches all code that looks them up on those modules, as
    seaborn, scanpy and scikit-learn do, and it makes seaborn use them even if fastcluster is
    installed. A name that was copied by ``from scipy... import`` stays what it was at that moment.

    The patch holds for the whole process. Patches nest, if they are undone in reverse order.

    Examples
    --------
    >>> import clustrs, scipy.cluster.hierarchy as sch
    >>> with clustrs.patch_scipy():
    ...     sch.linkage is clustrs.linkage
    True
    >>> sch.linkage is clustrs.linkage
    False
    """

    def __init__(self) -> None:
        replacements = _replacements()
        self._originals = [(owner, name, getattr(owner, name)) for owner, name, _ in replacements]
        for owner, name, ours in replacements:
            setattr(owner, name, ours)

    def undo(self) -> None:
        """Restore what this patch replaced. A second call does nothing."""
        while self._originals:
            setattr(*self._originals.pop())

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.undo()

    def __repr__(self) -> str:
        return f"<patch_scipy: {len(self._originals)} names rebound>"


def _replacements() -> list[tuple[object, str, Any]]:
    replacements: list[tuple[object, str, Any]] = []
    for their_path, our_path in _MODULES.items():
        theirs, ours = require(their_path, "scipy"), importlib.import_module(our_path)
        replacements += [
            (theirs, name, getattr(ours, name)) for name in ours.__all__ if hasattr(theirs, name)
        ]
    if importlib.util.find_spec("seaborn"):
        # seaborn has no setting for this. Rebinding fastcluster instead would reach its own users.
        plotter = importlib.import_module("seaborn.matrix")._DendrogramPlotter
        through_scipy = plotter._calculate_linkage_scipy
        replacements.append((plotter, "_calculate_linkage_fastcluster", through_scipy))
    return replacements
