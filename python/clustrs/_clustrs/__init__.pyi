from . import assess, distance, kmeans, linkage, runtime, tree

__all__ = ["__version__", "assess", "distance", "kmeans", "linkage", "runtime", "tree"]
__version__: str
