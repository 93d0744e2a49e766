import pytest

from tests.client.proxy import Proxy


@pytest.fixture
def proxy(serve, sqlite_db):
    with Proxy(serve(sqlite_db)) as proxy:
        yield proxy
