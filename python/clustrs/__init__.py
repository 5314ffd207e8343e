"""Pairwise distances, agglomerative clustering and k-means."""

from clustrs._clustrs import __version__  # noqa: F401
from clustrs._kmeans import *  # noqa: F403
from clustrs._linkage import linkage  # noqa: F401
from clustrs._options import options  # noqa: F401
from clustrs._scipy import *  # noqa: F403
from clustrs._tables import *  # noqa: F403
from clustrs.distance import cdist, pdist, squareform  # noqa: F401
