"""A drop-in for `scipy.cluster.hierarchy`: ``import clustrs.hierarchy as sch``.

Only `DisjointSet` needs SciPy, and only drawing a `dendrogram` needs matplotlib.
"""

from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

from clustrs._extras import require
from clustrs._linkage import linkage
from clustrs._scipy.checks import (
    correspond,
    is_isomorphic,
    is_monotonic,
    is_valid_im,
    is_valid_linkage,
    num_obs_linkage,
)
from clustrs._scipy.cuts import cut_tree, fcluster, leaders
from clustrs._scipy.dendrogram import dendrogram, set_link_color_palette
from clustrs._scipy.matlab import from_mlab_linkage, to_mlab_linkage
from clustrs._scipy.nodes import ClusterNode, to_tree
from clustrs._scipy.ordering import leaves_list, optimal_leaf_ordering
from clustrs._scipy.shorthands import (
    average,
    centroid,
    complete,
    fclusterdata,
    median,
    single,
    ward,
    weighted,
)
from clustrs._scipy.statistics import cophenet, inconsistent, maxdists, maxinconsts, maxRstat
from clustrs._warnings import cluster_warning

if TYPE_CHECKING:
    ClusterWarning: type[UserWarning]
    DisjointSet: type[Any]

__all__ = [
    "ClusterNode",
    "ClusterWarning",
    "average",
    "centroid",
    "complete",
    "cophenet",
    "correspond",
    "cut_tree",
    "dendrogram",
    "fcluster",
    "fclusterdata",
    "from_mlab_linkage",
    "inconsistent",
    "is_isomorphic",
    "is_monotonic",
    "is_valid_im",
    "is_valid_linkage",
    "leaders",
    "leaves_list",
    "linkage",
    "maxRstat",
    "maxdists",
    "maxinconsts",
    "median",
    "num_obs_linkage",
    "optimal_leaf_ordering",
    "set_link_color_palette",
    "single",
    "to_mlab_linkage",
    "to_tree",
    "ward",
    "weighted",
]
# A star import has to work without SciPy too.
if find_spec("scipy"):
    __all__ += ["DisjointSet"]


def __getattr__(name: str) -> Any:
    if name == "ClusterWarning":
        return cluster_warning()
    if name == "DisjointSet":
        return require("scipy.cluster.hierarchy", "scipy").DisjointSet
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
