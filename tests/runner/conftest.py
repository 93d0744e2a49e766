import pytest

import turnlog
from tests.runner.mock import Model
from tests.support.servers import serving


@pytest.fixture
async def astore(sqlite_db, clock):
    async with turnlog.aconnect(sqlite_db.url, clock=clock) as opened:
        yield opened


@pytest.fixture
def achat(astore):
    return astore.conversation("ticket/42")


@pytest.fixture
async def any_chat(store):
    """An async conversation on SQLite, on PostgreSQL and over HTTP."""
    return (await turnlog.AsyncStore(lambda: store)).conversation("ticket/42")


@pytest.fixture(scope="session")
def _served_model():
    model = Model()
    with serving(model.app) as model.url:
        yield model


@pytest.fixture
def model(_served_model):
    _served_model.script, _served_model.requests, _served_model.rejected = [], [], []
    _served_model.policy = None
    return _served_model
