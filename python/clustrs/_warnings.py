"""The warning category that clustering raises."""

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
