"""The answers that R computed and SPSS printed."""

import re

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import clustrs
from clustrs._clustrs import assess


@pytest.fixture(scope="module")
def r(shared):
    return shared("reference/r_reference.json")


def table(r, name):
    given = r["inputs"][name]
    return pd.DataFrame(given["values"], given["rows"], given["columns"], float)


def cases(r, section):
    for key, answers in r[section].items():
        name, metric = key.split("/")
        yield table(r, name), metric, answers


def assert_rs_tree(tree, answer):
    """The same clusters at the same heights, in whatever order equal heights are listed."""
    leaves = len(tree.names)

    def heights_of_clusters(pairs, heights):
        members = [frozenset([leaf]) for leaf in range(leaves)]
        for left, right in pairs:
            members.append(members[left] | members[right])
        return dict(zip(members[leaves:], heights, strict=True))

    merge = np.array(answer["merge"])
    expected = heights_of_clusters(
        np.where(merge < 0, -merge - 1, merge + leaves - 1), answer["height"]
    )
    assert heights_of_clusters(tree.Z[:, :2].astype(int), tree.heights) == pytest.approx(
        expected, rel=1e-9
    )


def test_dist_and_cor(r):
    for name, answers in [*r["dist"].items(), *r["cor_dist"].items()]:
        for key, answer in answers.items():
            metric, _, p = key.partition("_")
            arguments, expected = {"p": float(p)} if p else {}, np.array(answer, float)
            frame = table(r, name)
            if metric == "canberra" and name.startswith("sparse"):
                continue  # R drops 0/0 terms and rescales, where SciPy counts them as 0.
            if np.isnan(expected).any():
                with pytest.raises(ValueError, match=".*".join(map(re.escape, frame.index[:2]))):
                    clustrs.dist(frame, metric, **arguments)
                expected, frame = expected[len(frame) - 1 :], frame[1:]
            actual = clustrs.dist(frame, metric, **arguments)
            assert_allclose(actual, expected, rtol=1e-12, atol=1e-14, err_msg=f"{name} {key}")


def test_hclust_cutree_and_cophenetic(r):
    compared = 0
    for frame, metric, answers in cases(r, "hclust"):
        for key, answer in answers.items():
            if not answer["order_free"]:
                continue
            method, data = key.removesuffix("_on_squared"), frame
            if method != key:
                data = clustrs.Distances(clustrs.dist(frame, metric).condensed ** 2)
            squared = method in ("centroid", "median") or None
            tree = clustrs.hclust(data, method, metric if data is frame else None, squared=squared)
            assert_rs_tree(tree, answer)
            for k, labels in answer["cutree_k"].items():
                assert_array_equal(tree.cut(k=int(k)).labels + 1, labels)
            for cut in answer.get("cutree_h") or []:
                assert_array_equal(tree.cut(height=cut["h"]).labels + 1, cut["labels"])
            if len(set(np.round(tree.heights, 9))) == len(tree.heights):
                assert_array_equal(tree.order + 1, answer["order"])
            assert tree.cophenetic_correlation(data) == pytest.approx(answer["cophenetic_cor"])
            compared += 1
    assert compared > 70


def test_flexible_and_within_groups(r):
    for frame, metric, answers in cases(r, "agnes"):
        assert_rs_tree(clustrs.hclust(frame, "flexible", metric), answers["flexible"])
    for frame, metric, answer in cases(r, "within_groups"):
        assert_rs_tree(clustrs.hclust(frame, "within", metric), answer)


def test_silhouette(r):
    for frame, metric, answers in cases(r, "silhouette"):
        for k, answer in answers.items():
            partition = clustrs.hclust(frame, "average", metric).cut(k=int(k))
            for data in (frame, clustrs.dist(frame, metric)):
                result = clustrs.silhouette(data, partition)
                assert_allclose(result.widths, answer["width"], atol=1e-12)
                assert_array_equal(result.neighbors + 1, answer["neighbor"])
                assert result.mean == pytest.approx(answer["mean"])


@pytest.mark.parametrize("algorithm", ["Lloyd", "Hartigan-Wong"])
def test_kmeans_and_its_anova(r, algorithm):
    for name, runs in r["kmeans"].items():
        for k, run in runs.items():
            frame, answer = table(r, name), run[algorithm]
            fit = clustrs.kmeans(
                frame, int(k), init=run["start_centers"], algorithm=algorithm.lower()
            )
            assert_array_equal(fit.labels + 1, answer["cluster"])
            report = clustrs.anova(frame, fit)
            for column in ("cluster_ms", "error_ms", "F", "p"):
                assert_allclose(report[column], answer["anova"][column], rtol=1e-9)
            assert report[["cluster_df", "error_df"]].iloc[0].tolist() == answer["anova"]["df"]


def test_newick(r):
    number = r"(?<=:)[-+.e\d]+"
    for frame, metric, answer in cases(r, "newick"):
        # ape replaces the characters that it would have to quote.
        frame.index = frame.index.str.replace(" ", "_").str.replace(":", "-")
        text = clustrs.hclust(frame, "average", metric).to_newick().replace("'", "")
        assert re.sub(number, "", text) == re.sub(number, "", answer)
        assert_allclose(
            *(np.array(re.findall(number, t), float) for t in (text, answer)), rtol=1e-8
        )


def test_pvclust(r):
    answer = r["pvclust"]
    sizes = list(zip(answer["r"], answer["nboot"], strict=True))
    fitted = np.array([assess.fit_support(counts, sizes) for counts in answer["count"]])
    expected = [answer[name] for name in ("au", "bp", "se_au", "se_bp", "v", "c")]
    assert_allclose(fitted.T, expected, atol=1e-9)

    result = clustrs.bootstrap(table(r, "lung30"), "average", "pearson", of="columns")
    assert_rs_tree(result.tree, answer["hclust"])
    assert_allclose(result.scales, answer["r"])
    assert_allclose(result.bp, answer["bp"], atol=0.03)
    assert (abs(result.au - answer["au"]) <= np.maximum(0.03, 6 * np.array(answer["se_au"]))).all()


def test_spss_schedule(shared):
    printed = shared("reference/spss_published.json")
    (case,) = printed["hierarchical"]
    tree = clustrs.hclust(case["data"], "average", "sqeuclidean")
    assert list(tree.schedule()) == printed["schedule_columns"]
    assert_allclose(tree.schedule(), case["schedule"], atol=case["tolerance"])
    assert_array_equal(tree.cut(k=3)[:42] + 1, case["membership_3_clusters_first_42_cases"])


def test_lung_has_no_complete_sample_yet_clusters(shared):
    lung = shared("data/lung.csv")
    assert lung.isna().any().all()
    distances = clustrs.dist(lung, "pearson", of="columns")
    pd.testing.assert_frame_equal(distances.to_pandas(), 1 - lung.corr(), atol=1e-13)


def test_golubs_best_silhouette_isolates_one_sample(shared):
    report = clustrs.choose_k(shared("data/golub.csv"), range(2, 9), "average", of="columns")
    assert (report["silhouette"].idxmax(), report["smallest_cluster"][2]) == (2, 1)


def test_eurodist_is_recognised(shared):
    roads = shared("data/eurodist.csv")
    with pytest.raises(ValueError, match="precomputed"):
        clustrs.hclust(roads)
    assert clustrs.hclust(roads, "single", "precomputed").heights[0] == 158
