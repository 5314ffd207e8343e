"""Clustering of tables that have names and missing cells."""

from clustrs._tables.partition import Partition

__all__ = ["Partition"]
