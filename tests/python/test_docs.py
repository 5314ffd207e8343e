"""Every example in the manual, the docstrings and examples/ runs."""

import doctest
import importlib
import inspect
import pkgutil
import re
import runpy
from pathlib import Path

import matplotlib.pyplot as plt
import pytest

import clustrs

ROOT = Path(__file__).parents[2]
EXAMPLE = re.compile(r"^```python\n(.*?)^```$", re.MULTILINE | re.DOTALL)
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    yield
    plt.close("all")


@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if EXAMPLE.search(page.read_text("utf-8"))],
    ids=lambda page: page.name,
)
def test_examples_on_a_page_run(page):
    exec(compile("\n".join(EXAMPLE.findall(page.read_text("utf-8"))), page.name, "exec"), {})


def test_links_between_pages_resolve():
    for page in PAGES:
        for target in re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text("utf-8")):
            assert (page.parent / target).exists(), f"{page.name} links to {target}"


def test_docstring_examples_hold():
    modules = [found.name for found in pkgutil.walk_packages(clustrs.__path__, "clustrs.")]
    results = [
        doctest.testmod(importlib.import_module(name), optionflags=doctest.NORMALIZE_WHITESPACE)
        for name in modules
    ]
    assert sum(result.attempted for result in results) > 0
    assert sum(result.failed for result in results) == 0


def test_the_readmes_example_recovers_the_modules(capsys):
    runpy.run_path(str(ROOT / "examples" / "cluster_genes.py"))
    counts = re.findall(r"(\d+) genes, (\d+) of them", capsys.readouterr().out)
    assert len(counts) == 6
    assert all(genes == from_one for genes, from_one in counts)


def public_items():
    for name in ["", ".distance", ".hierarchy", ".vq", ".plot", ".sklearn", ".dask"]:
        module = importlib.import_module(f"clustrs{name}")
        yield module
        for item in (getattr(module, name) for name in module.__all__):
            if getattr(item, "__module__", "").startswith("clustrs"):
                yield item
                if inspect.isclass(item):
                    members = (member for key, member in inspect.getmembers(item) if key[0] != "_")
                    yield from (m for m in members if inspect.isroutine(m) or type(m) is property)


def test_every_public_item_has_a_docstring():
    items = list(public_items())
    assert len(items) > 100
    assert [item for item in items if not inspect.getdoc(item)] == []
