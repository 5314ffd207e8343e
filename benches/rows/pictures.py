"""The clustered heatmap, from the table to the bytes of a PNG."""

import io
from functools import partial

import matplotlib.pyplot as plt
import numpy as np
import seaborn
import tables
from harness import Contest, Row

import clustrs.plot


def rows(kind):
    yield Row("clustered heatmap to PNG, 20,000 x 50", 8, partial(heatmap, kind))


def heatmap(kind):
    """Both use complete linkage, 10 x 10 inches and 100 dots per inch. seaborn uses fastcluster."""
    table, options = tables.synthetic(kind, 20_000, 50), {"method": "complete", "figsize": (10, 10)}

    def saved(draw):
        picture = draw(table, **options)
        picture.figure.savefig(io.BytesIO(), format="png", dpi=100)
        plt.close(picture.figure)
        return picture

    def check(ours, theirs):
        np.testing.assert_array_equal(ours.col_order, theirs.dendrogram_col.reordered_ind)
        # Heights, because fastcluster may break ties between rows another way.
        np.testing.assert_allclose(ours.row_tree.heights, theirs.dendrogram_row.linkage[:, 2])

    return Contest(
        partial(saved, clustrs.plot.heatmap), {"seaborn": partial(saved, seaborn.clustermap)}, check
    )
