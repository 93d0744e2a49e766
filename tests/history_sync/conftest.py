import pytest


@pytest.fixture
def store(sqlite_store):
    """One backend is enough for most of these tests. Those that take `any_url` run on all."""
    return sqlite_store
