"""k-means and distances for tables that outgrow one machine, on Dask arrays and dataframes.

The work runs on the current `distributed.Client`, or on Dask's local threads if there is none.
"""

from clustrs._extras import require

require("dask.array", "dask")
require("distributed", "dask")

from clustrs.dask._distance import cdist  # noqa: E402
from clustrs.dask._kmeans import kmeans  # noqa: E402
from clustrs.dask._partition import LazyPartition  # noqa: E402

__all__ = ["LazyPartition", "cdist", "kmeans"]
