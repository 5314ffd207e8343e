"""Warnings: their category, and the line that they blame."""

import itertools
import sys
import traceback
import warnings
from importlib.util import find_spec


class ClusterWarning(UserWarning):
    """Stands in for SciPy's class of the same name where SciPy is not installed."""


def cluster_warning() -> type[UserWarning]:
    """SciPy's own class if there is one, so that filters set on it catch our warnings."""
    if find_spec("scipy") is None:
        return ClusterWarning
    from scipy.cluster import hierarchy

    category: type[UserWarning] = hierarchy.ClusterWarning
    return category


def warn_user(message: str, category: type[Warning] = UserWarning) -> None:
    """Blame the line that called into this package."""
    frames = traceback.walk_stack(sys._getframe())
    inside = (frame.f_globals.get("__name__", "").startswith("clustrs.") for frame, _ in frames)
    warnings.warn(message, category, stacklevel=1 + sum(itertools.takewhile(bool, inside)))
