"""Write docs/gallery.md and its pictures: python examples/gallery.py [DIRECTORY]

The pictures come from running the very code that the page shows.
"""

import contextlib
import io
import sys
import tempfile
from pathlib import Path

import matplotlib.pyplot as plt
from PIL import Image

INTRODUCTION = """\
# Gallery

`clustrs.plot` draws on plain matplotlib, from the `plot` extra. Each function opens a pyplot figure
of the size that its labels need. None shows the figure or changes matplotlib's settings, and names
are plain text, whatever `$` or `_` they hold. A name of over 100 characters loses its middle.

| Function | Draws | Returns |
|---|---|---|
| `heatmap(table)`, `heatmap(distances)` | the cells, in the order of their trees | a `Heatmap` |
| `dendrogram(tree)` | a tree, with its cut or its bootstrap support | Axes; takes `ax=` |
| `profiles(table, partition)` | each cluster's rows across the columns | Figure |
| `pairs(table, partition)` | a scatterplot matrix | Figure |
| `silhouette(result)` | the widths, group by group | Axes; takes `ax=` |
| `choose_k(result)` | each score against k | Figure; takes `ax=` |

`help()` on each lists its options. `python examples/gallery.py` writes this page and its pictures,
from simulated data and the wine table of scikit-learn.
"""

SETUP = """\
import numpy as np
import pandas as pd
from sklearn.datasets import load_wine

import clustrs
import clustrs.plot

rng = np.random.default_rng(0)
samples = pd.DataFrame(
    {"tissue": np.repeat(["normal", "adenoma", "tumour"], 8), "age": rng.integers(35, 80, 24)},
    index=[f"S{number:02}" for number in range(1, 25)],
)
programs = np.repeat([[2, 0, -1], [-1, 2, 0], [-1, 0, 2], [1, 1, -2]], 8, axis=1)
genes = pd.DataFrame(
    8 + programs[rng.integers(4, size=36)] + rng.normal(0, 0.8, (36, 24)),
    index=[f"gene{number}" for number in range(1, 37)],
    columns=samples.index,
)
wine = load_wine(as_frame=True).data
"""

SECTIONS = [
    (
        "heatmap",
        "Clustered heatmap",
        """\
As in R's pheatmap, the table is scaled first, and then both axes are clustered by complete linkage
on Euclidean distance. Annotations are matched by name, through their index or a column of names,
and a name that they lack is an error.
Text, categories and the codes of groups get a legend, and other numbers a colour bar.

With `scale="row"`, `row_tree` is the tree of the scaled rows, so give it the scaled table in later
calls such as `cophenetic_correlation`.
""",
        """\
picture = clustrs.plot.heatmap(
    genes, scale="row", col_annotation=samples, split_rows=4, split_cols=3
)
picture.savefig("genes.pdf")
modules = picture.row_tree.cut(k=4)
""",
    ),
    (
        "distances",
        "Distances between samples",
        """\
`Distances`, or a square table with `metric="precomputed"`, are drawn in the order of their own tree
on both axes.
""",
        """\
distances = clustrs.dist(genes.iloc[:, ::3], "manhattan", of="columns")
clustrs.plot.heatmap(distances, numbers=True, col_annotation=samples["tissue"])
""",
    ),
    (
        "large",
        "Large tables and missing cells",
        """\
Missing cells are grey, and the trees use the values that each pair shares. A list of names labels
only those rows. These defaults change with size:

| Above | What changes | To override |
|---|---|---|
| 200 rows or columns | they are counted and not named | `row_labels=True`, `col_labels=True` |
| 10,000 cells | the colours end short of the most extreme 0.5% at each end | `vmin=`, `vmax=` |
| 10,000 cells | the cells are an image, also in SVG and PDF | |
| one cell for each pixel | a pixel shows the mean of its cells | a higher `dpi=` in `savefig` |
""",
        """\
ratios = pd.DataFrame(
    programs[rng.integers(4, size=5000)] + rng.normal(size=(5000, 24)),
    index=[f"probe{number}" for number in range(5000)],
    columns=samples.index,
)
ratios.loc[(ratios["S01"] > 1) & (ratios["S09"] < 0.5), "S05"] = np.nan
clustrs.plot.heatmap(
    ratios, method="ward", split_rows=4, row_labels=ratios.index[:8], colorbar_title="log ratio"
)
""",
    ),
    (
        "dendrogram",
        "Dendrogram",
        """\
`k=` or `height=` colours the clusters of that cut. Up to 12 clusters have the same colours here as
in `profiles`, `pairs` and `silhouette`. `truncate=` folds a large tree, and labels each folded tip
with its size.
""",
        """\
tree = clustrs.hclust(wine, "ward", standardize="z")
clustrs.plot.dendrogram(tree, k=3, truncate=24)
""",
    ),
    (
        "support",
        "Bootstrap support",
        """\
The result of `bootstrap` is drawn with each cluster's AU value, in bold from 0.95. `support="bp"`
or `"both"` shows the bootstrap probability, and `min_support=` hides weak values.
""",
        """\
support = clustrs.bootstrap(genes, "average", "pearson", of="columns")
clustrs.plot.dendrogram(support, k=3)
""",
    ),
    (
        "profiles",
        "Profiles",
        "Each row is a line, and the cluster's mean is black.\n",
        'clustrs.plot.profiles(genes, modules, scale="row")\n',
    ),
    (
        "pairs",
        "Pairs",
        "The table may hold up to 12 variables, which need not be those that were clustered.\n",
        """\
groups = tree.cut(k=3)
clustrs.plot.pairs(wine[["alcohol", "flavanoids", "proline"]], groups)
""",
    ),
    (
        "silhouette",
        "Silhouette",
        "The dashed line is the mean width. Up to 60 observations are named.\n",
        "clustrs.plot.silhouette(clustrs.silhouette(wine, groups))\n",
    ),
    (
        "choose-k",
        "Choosing k",
        "A ring marks the best value of the two scores that have one.\n",
        'clustrs.plot.choose_k(clustrs.choose_k(wine, range(2, 9), standardize="z"))\n',
    ),
]

ENDING = """\
## Sizing and saving

`Heatmap.savefig` saves at 300 dots per inch, where matplotlib's own default is 100. For the other
plots, pass `dpi=300` to the figure's `savefig`. For a journal's column width, give the heatmap a
`figsize`: names then shrink to 5 points, and are counted instead if they still do not fit.

```python
picture = clustrs.plot.heatmap(genes, scale="row", figsize=(3.5, 4.5), fontsize=7)
picture.savefig("column.png")
clustrs.plot.dendrogram(tree, k=3).figure.savefig("tree.svg", dpi=300)
```

A `Heatmap` has its `figure`, the cells' `ax`, `row_tree_ax`, `col_tree_ax`, `row_annotation_ax`,
`col_annotation_ax`, `colorbar` and `legends`; and `row_tree`, `col_tree`, `row_order`, `col_order`
and the `values` as drawn. Its parts have fixed places, so pass `title=` to make room for a title,
and do not call `tight_layout`.
"""


def page() -> str:
    parts = [INTRODUCTION, f"```python\n{SETUP}```\n"]
    for name, title, text, code in SECTIONS:
        parts += [f"## {title}\n", text, f"```python\n{code}```\n"]
        parts.append(f"![{title}](images/{name}.png)\n")
    return "\n".join([*parts, ENDING])


def save_small(path: Path) -> None:
    """Save the current figure with 256 colours, which takes a third of the space."""
    full = io.BytesIO()
    plt.gcf().savefig(full, dpi=130)
    Image.open(full).convert("RGB").quantize(method=Image.Quantize.MAXCOVERAGE).save(
        path, optimize=True
    )


def main(directory: Path) -> None:
    (directory / "images").mkdir(parents=True, exist_ok=True)
    (directory / "gallery.md").write_text(page(), encoding="utf-8")
    names: dict[str, object] = {}
    # The examples save files of their own.
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        exec(SETUP, names)
        for name, _, _, code in SECTIONS:
            exec(code, names)
            save_small(directory / "images" / f"{name}.png")
            plt.close()


if __name__ == "__main__":
    main(Path(sys.argv[1] if sys.argv[1:] else Path(__file__).parents[1] / "docs").resolve())
