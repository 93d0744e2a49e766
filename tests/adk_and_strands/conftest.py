"""The tests that need ADK and Strands. Their pins conflict with the others', so .ci/frameworks runs these apart."""

from importlib.util import find_spec

import pytest

import turnlog
from benchmarks.frameworks.model import MockModel
from benchmarks.frameworks.offline import stay_offline

if find_spec("strands") is None:
    collect_ignore_glob = ["test_*.py"]
else:
    stay_offline()


@pytest.fixture
def store(sqlite_db, clock):
    with sqlite_db.connect(clock=clock) as opened:
        yield opened


@pytest.fixture(params=["sqlite", "postgres", "http"])
def any_store(request, clock):
    if request.param == "http":
        opened = turnlog.connect(request.getfixturevalue("serve")(request.getfixturevalue("sqlite_db")))
    else:
        opened = request.getfixturevalue(f"{request.param}_db").connect(clock=clock)
    with opened:
        yield opened


@pytest.fixture
def model():
    with MockModel() as running:
        yield running
