import pytest

pytest.register_assert_rewrite("tests.integrations.conformance")


@pytest.fixture
def ran():
    return []


@pytest.fixture
def make(ran):
    from tests.integrations.agents_app import maker  # the other frameworks' tests need not load the SDK

    return maker(ran)


@pytest.fixture
def model():
    from tests.integrations.real_clients import Model

    with Model() as served:
        yield served


@pytest.fixture
def store(sqlite_store):
    """One backend is enough for most of these tests. Those that take `any_url` run on all."""
    return sqlite_store
