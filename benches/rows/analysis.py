"""Correlations with missing cells, silhouette widths and the bootstrap."""

import io
import shutil
import subprocess
from functools import partial

import numpy as np
import pandas as pd
import tables
from harness import Contest, Row
from sklearn.metrics import silhouette_samples

import clustrs
from clustrs._clustrs import runtime

PVCLUST = """
suppressMessages(library(pvclust))
fit <- pvclust(read.csv(file("stdin"), row.names = 1), nboot = {replicates}, quiet = TRUE)
cat(fit$hclust$height)
"""


def rows(kind):
    # pandas needs a minute for all of Spearman's pairs, so it is timed on fewer and scaled up.
    for metric, target, peer_rows in [
        ("pearson", 20, 2000),
        ("spearman", 100, 500),
        ("kendall", 100, 1000),
    ]:
        for share in (0.05, 0.3):
            name = f"{metric} with {share:.0%} missing, 2,000 x 64"
            yield Row(name, target, partial(correlations, kind, metric, share, peer_rows))
        yield Row(f"{metric} of lung by column, 73 x 916", target, partial(of_lung, metric))
    for k in (8, 200):
        yield Row(f"silhouette, 20,000 x 50, k = {k}", 5, partial(silhouette, kind, k))
    yield Row("bootstrap of lung, 1,000 replicates at 10 scales", 50, bootstrap)


def correlations(kind, metric, share, peer_rows):
    table = tables.synthetic(kind, 2000, 64)
    table[np.random.default_rng(0).random(table.shape) < share] = np.nan
    frame = pd.DataFrame(table.T)

    def check(ours, theirs):
        np.testing.assert_allclose(ours.square()[:peer_rows, :peer_rows], 1 - theirs, atol=1e-12)

    return Contest(
        lambda: clustrs.dist(frame, metric, of="columns"),
        {"pandas": lambda: frame.iloc[:, :peer_rows].corr(metric)},
        check,
        peer_scale=2000 * 1999 / (peer_rows * (peer_rows - 1)),
    )


def of_lung(metric):
    lung = tables.shared("lung")
    return Contest(
        lambda: clustrs.dist(lung, metric, of="columns"),
        {"pandas": lambda: lung.corr(metric)},
        lambda ours, theirs: np.testing.assert_allclose(ours.square(), 1 - theirs, atol=1e-12),
    )


def silhouette(kind, k):
    table = tables.synthetic(kind, 20_000, 50)
    labels = clustrs.cdist(table, table[:k]).argmin(axis=1)
    return Contest(
        lambda: clustrs.silhouette(table, labels),
        {"scikit-learn": lambda: silhouette_samples(table, labels)},
        # scikit-learn's distances between equal rows are about 1e-7, not 0.
        lambda ours, theirs: np.testing.assert_allclose(ours.widths, theirs, atol=1e-6),
    )


def bootstrap():
    """pvclust runs a twentieth of the replicates, on one core, and is credited with all."""
    lung, replicates = tables.shared("lung"), 50
    has_pvclust = ["Rscript", "-e", "library(pvclust)"]
    if not shutil.which("Rscript") or subprocess.run(has_pvclust, capture_output=True).returncode:
        raise tables.Unavailable("needs R with pvclust")

    def pvclust():
        command = ["Rscript", "-e", PVCLUST.format(replicates=replicates)]
        done = subprocess.run(
            command, input=lung.to_csv(), text=True, capture_output=True, check=True
        )
        return np.loadtxt(io.StringIO(done.stdout))

    return Contest(
        lambda: clustrs.bootstrap(lung, "average", "pearson", of="columns"),
        {"pvclust": pvclust},
        lambda ours, heights: np.testing.assert_allclose(ours.tree.heights, heights, rtol=1e-6),
        peer_scale=1000 / replicates / runtime.threads(),
    )
