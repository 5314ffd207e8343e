"""SciPy's names for what the extension does with a tree. `clustrs.hierarchy` gathers them."""

from clustrs._scipy.cuts import fcluster
from clustrs._scipy.patch import patch_scipy

__all__ = ["fcluster", "patch_scipy"]
