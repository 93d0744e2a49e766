from contextlib import closing
from pathlib import Path

import pytest

from tests.settling.receiver import Receiver


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Starting a server or a schema costs more than these tests do, so a quick run has their SQLite cases."""
    for item in items:
        params = item.callspec.params if hasattr(item, "callspec") else {}
        if item.path.parent == Path(__file__).parent and params.get("store", params.get("db", "sqlite")) != "sqlite":
            item.add_marker(pytest.mark.slow)


@pytest.fixture
def engine(db, clock):
    with closing(db.open_engine(clock=clock)) as opened:
        yield opened


@pytest.fixture
def new_receiver(request):
    def new():
        request.addfinalizer((receiver := Receiver()).down)
        return receiver

    return new


@pytest.fixture
def receiver(new_receiver):
    return new_receiver()
