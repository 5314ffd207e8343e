"""Pairwise distances, agglomerative clustering and k-means: SciPy's answers, many times faster."""

import importlib
from types import ModuleType

from clustrs._clustrs import __version__
from clustrs._kmeans import FuzzyPartition, KMeansPartition, fuzzy_cmeans, kmeans
from clustrs._linkage import linkage
from clustrs._options import options
from clustrs._scipy import fcluster, patch_scipy
from clustrs._tables import (
    Assignment,
    Bootstrap,
    Distances,
    Partition,
    Silhouette,
    Tree,
    anova,
    assign,
    bootstrap,
    choose_k,
    dist,
    hclust,
    silhouette,
)
from clustrs.distance import cdist, pdist, squareform

__all__ = [
    "Assignment",
    "Bootstrap",
    "Distances",
    "FuzzyPartition",
    "KMeansPartition",
    "Partition",
    "Silhouette",
    "Tree",
    "__version__",
    "anova",
    "assign",
    "bootstrap",
    "cdist",
    "choose_k",
    "dist",
    "fcluster",
    "fuzzy_cmeans",
    "hclust",
    "kmeans",
    "linkage",
    "options",
    "patch_scipy",
    "pdist",
    "silhouette",
    "squareform",
]


def __getattr__(name: str) -> ModuleType:
    # Some of these import heavy packages, so each loads on first use.
    if name in ("dask", "hierarchy", "plot", "sklearn", "vq"):
        return importlib.import_module(f"clustrs.{name}")
    raise AttributeError(f"module 'clustrs' has no attribute {name!r}")
