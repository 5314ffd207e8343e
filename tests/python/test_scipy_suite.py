"""SciPy's own tests, unchanged, with our functions in the place of its own."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
import scipy

PLUGIN = Path(__file__).with_name("scipy_suite")


@pytest.mark.parametrize(
    ("package", "name", "at_least"),
    [
        ("cluster", "test_hierarchy", 160),
        ("cluster", "test_vq", 30),
        ("spatial", "test_distance", 440),
    ],
)
def test_scipys_own_tests_pass(package, name, at_least, tmp_path):
    # The files move between SciPy's releases.
    (tests,) = (Path(scipy.__file__).parent / package).rglob(f"{name}.py")
    module = ".".join(tests.relative_to(Path(scipy.__file__).parents[1]).with_suffix("").parts)
    path = os.pathsep.join([str(PLUGIN), *filter(None, [os.environ.get("PYTHONPATH")])])
    outcome = subprocess.run(
        [sys.executable, "-m", "pytest", "-q", "-p", "with_clustrs", "--pyargs", module],
        cwd=tmp_path,
        env=os.environ | {"PYTHONPATH": path},
        capture_output=True,
        text=True,
    )
    assert outcome.returncode == 0, outcome.stdout[-8000:] + outcome.stderr
    assert int(re.search(r"(\d+) passed", outcome.stdout)[1]) >= at_least
