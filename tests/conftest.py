import subprocess
import sys
from importlib import metadata
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=25,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def public_data():
    """Public data sets kept beside the checkout. A test that wants them is skipped without them."""
    folder = Path(__file__).parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("no public data beside the checkout")
    return folder


@pytest.fixture(scope="session")
def intel_networks():
    """The trained networks and reference outputs in the lava-dl wheel."""
    return Path(metadata.distribution("lava-dl").locate_file("tests/lava/lib/dl/netx"))


@pytest.fixture
def bench(tmp_path):
    """Run the real command in a scratch folder."""

    def run(*arguments):
        command = [Path(sys.executable).with_name("bench"), *map(str, arguments)]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=600)

    return run
