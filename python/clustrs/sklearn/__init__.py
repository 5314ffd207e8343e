"""Estimators that take the place of scikit-learn's."""

from clustrs._extras import require

require("sklearn", "sklearn")

from clustrs.sklearn._agglomerative import AgglomerativeClustering  # noqa: E402
from clustrs.sklearn._kmeans import KMeans  # noqa: E402

__all__ = ["AgglomerativeClustering", "KMeans"]
