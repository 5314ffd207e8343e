from . import assess, distance, kmeans, linkage, runtime, scaling, tree

__all__ = ["__version__", "assess", "distance", "kmeans", "linkage", "runtime", "scaling", "tree"]
__version__: str
