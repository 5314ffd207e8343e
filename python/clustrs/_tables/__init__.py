"""Clustering of tables that have names and missing cells."""

from clustrs._tables.assignment import Assignment, assign
from clustrs._tables.distances import Distances, dist
from clustrs._tables.hierarchical import hclust
from clustrs._tables.partition import Partition
from clustrs._tables.reports import anova, choose_k
from clustrs._tables.silhouettes import Silhouette, silhouette
from clustrs._tables.support import Bootstrap, bootstrap
from clustrs._tables.tree import Tree

__all__ = [
    "Assignment",
    "Bootstrap",
    "Distances",
    "Partition",
    "Silhouette",
    "Tree",
    "anova",
    "assign",
    "bootstrap",
    "choose_k",
    "dist",
    "hclust",
    "silhouette",
]
