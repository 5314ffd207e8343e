import matplotlib.pyplot as plt
import numpy as np
import pytest
import scipy.cluster.hierarchy as sch
import scipy.cluster.vq as vq
import scipy.spatial.distance as ssd
import seaborn as sns
from sklearn.cluster import AgglomerativeClustering

import clustrs
import clustrs.hierarchy
import clustrs.vq

TIED = np.random.default_rng(0).integers(4, size=(60, 5)).astype(float)


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


def bindings():
    return [dict(vars(owner)) for owner in (sch, ssd, vq, sns.matrix._DendrogramPlotter)]


def test_the_patch_nests_and_undoes_itself():
    before = bindings()
    outer = clustrs.patch_scipy()
    try:
        patched = bindings()
        assert all(getattr(sch, name) is getattr(clustrs.hierarchy, name) for name in sch.__all__)
        assert (ssd.pdist, ssd.cdist, vq.kmeans2) == (
            clustrs.pdist,
            clustrs.cdist,
            clustrs.vq.kmeans2,
        )
        with pytest.raises(KeyError), clustrs.patch_scipy():
            raise KeyError
        assert bindings() == patched
    finally:
        outer.undo()
    outer.undo()
    assert bindings() == before


@pytest.mark.parametrize(
    ("method", "metric"), [("average", "euclidean"), ("ward", "euclidean"), ("single", "cosine")]
)
def test_clustermap_draws_scipys_order_even_beside_fastcluster(method, metric):
    pytest.importorskip("fastcluster")
    with clustrs.patch_scipy():
        grid = sns.clustermap(TIED, method=method, metric=metric, yticklabels=False)
    for drawn, table in ((grid.dendrogram_row, TIED), (grid.dendrogram_col, TIED.T)):
        expected = sch.dendrogram(sch.linkage(table, method, metric), no_plot=True)
        assert drawn.reordered_ind == expected["leaves"]


@pytest.mark.filterwarnings("ignore:Attempting to set identical low and high")
def test_clustermap_survives_duplicate_rows_and_gains_our_metrics():
    with clustrs.patch_scipy():
        grid = sns.clustermap(np.zeros((1500, 2)), method="ward", yticklabels=False)
        assert sorted(grid.dendrogram_row.reordered_ind) == list(range(1500))
        grid = sns.clustermap(TIED, metric="manhattan", yticklabels=False)
    expected = sch.linkage(TIED, "average", "cityblock")
    np.testing.assert_allclose(grid.dendrogram_row.linkage, expected)


@pytest.mark.parametrize("linkage", ["ward", "average", "complete"])
def test_scikit_learn_gives_the_same_labels(linkage):
    model = AgglomerativeClustering(5, linkage=linkage)
    with clustrs.patch_scipy():
        labels = model.fit_predict(TIED)
    np.testing.assert_array_equal(labels, model.fit_predict(TIED))
