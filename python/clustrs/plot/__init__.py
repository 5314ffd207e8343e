"""Pictures of a clustering, on plain matplotlib.

Each function opens a pyplot figure of the size that its labels need, unless it is given ``ax=``.
None of them shows the figure or changes matplotlib's settings.
"""

from clustrs._extras import require

require("matplotlib", "plot")

from clustrs.plot._dendrogram import dendrogram  # noqa: E402
from clustrs.plot._groups import pairs, profiles  # noqa: E402
from clustrs.plot._heatmap import Heatmap, heatmap  # noqa: E402
from clustrs.plot._scores import choose_k, silhouette  # noqa: E402

__all__ = ["Heatmap", "choose_k", "dendrogram", "heatmap", "pairs", "profiles", "silhouette"]
