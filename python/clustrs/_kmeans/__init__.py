"""k-means and fuzzy c-means on tables."""

from clustrs._kmeans.crisp import KMeansPartition, kmeans
from clustrs._kmeans.fuzzy import FuzzyPartition, fuzzy_cmeans

__all__ = ["FuzzyPartition", "KMeansPartition", "fuzzy_cmeans", "kmeans"]
