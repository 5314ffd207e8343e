import json
from pathlib import Path

import pandas as pd
import pytest
from hypothesis import HealthCheck, settings

from clustrs._clustrs import runtime

SHARED = Path(__file__).resolve().parents[3] / "shared"

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def shared():
    """Reads a table or a reference file whose licence keeps it out of the repository."""

    def read(name):
        path = SHARED / name
        if not path.exists():
            pytest.skip(f"needs ../shared/{name}, which is not part of the repository")
        if path.suffix == ".json":
            return json.loads(path.read_text("utf-8"))
        return pd.read_csv(path, index_col=None if path.stem == "iris" else 0)

    return read


@pytest.fixture(params=runtime.simd_levels())
def simd_level(request):
    """Runs the test once for each instruction set that this machine has."""
    runtime.set_simd(request.param)
    yield request.param
    runtime.set_simd(runtime.simd_levels()[0])
