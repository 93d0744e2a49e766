"""The tests that need ADK and Strands. Their pins conflict with the others', so .ci/frameworks runs these apart."""

from importlib.util import find_spec

import pytest

from benchmarks.frameworks.model import MockModel
from benchmarks.frameworks.offline import stay_offline

if find_spec("strands") is None:
    collect_ignore_glob = ["test_*.py"]
else:
    stay_offline()


@pytest.fixture
def sqlite_store(sqlite_db, clock):
    """One backend is enough for most of these tests. Those that take `store` run on all."""
    with sqlite_db.connect(clock=clock) as opened:
        yield opened


@pytest.fixture
def model():
    with MockModel() as running:
        yield running
