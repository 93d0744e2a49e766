import pytest

from tests.support.http import client


@pytest.fixture
def http(serve, sqlite_db):
    """A client of a server without keys."""
    with client(serve(sqlite_db)) as opened:
        yield opened
