"""SciPy's names for what the extension does with a tree. `clustrs.hierarchy` gathers them."""

from clustrs._scipy.cuts import fcluster

__all__ = ["fcluster"]
