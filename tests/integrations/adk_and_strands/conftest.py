"""The tests that need ADK and Strands. Their pins conflict with the others', so .ci/frameworks runs these apart."""

from importlib.util import find_spec

import pytest

from tests.support.mock_model import MockModel
from tests.support.offline import stay_offline

if find_spec("strands") is None:
    collect_ignore_glob = ["test_*.py"]
else:
    stay_offline()


@pytest.fixture
def model():
    with MockModel() as running:
        yield running


@pytest.fixture
def store(any_store):
    return any_store
