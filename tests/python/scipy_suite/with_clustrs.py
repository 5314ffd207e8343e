"""A pytest plugin that runs SciPy's own tests on our functions.

PYTHONPATH=tests/python/scipy_suite pytest -p with_clustrs --pyargs scipy.cluster.tests
"""

import pytest
import scipy.cluster.hierarchy
import scipy.cluster.vq
import scipy.spatial.distance
from scipy._lib._array_api import xp_capabilities_table

import clustrs

MODULES = (scipy.cluster.hierarchy, scipy.cluster.vq, scipy.spatial.distance)

# The tests that must fail, by name, and why. docs/from-scipy.md lists them too.
EXCEPTIONS: dict[str, str] = {}


def pytest_configure():
    originals = [(module, dict(vars(module))) for module in MODULES]
    clustrs.patch_scipy()
    assert scipy.cluster.hierarchy.linkage is clustrs.linkage
    # SciPy's test decorators look each function up in this table.
    for module, names in originals:
        for name, original in names.items():
            if callable(original) and original in xp_capabilities_table:
                xp_capabilities_table[getattr(module, name)] = xp_capabilities_table[original]


def pytest_collection_modifyitems(items):
    for item in items:
        if reason := EXCEPTIONS.get(item.name):
            item.add_marker(pytest.mark.xfail(reason=reason, strict=True))
