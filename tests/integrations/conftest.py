import pytest


@pytest.fixture
def store(sqlite_db, clock):
    """One backend is enough for most of these tests. Those that take `any_url` run on all."""
    with sqlite_db.connect(clock=clock) as opened:
        yield opened


@pytest.fixture(params=["sqlite", "postgres", "http"])
def any_url(request):
    """Arguments for `connect` and `aconnect`."""
    if request.param == "http":
        return {"url": request.getfixturevalue("serve")(request.getfixturevalue("sqlite_db"))}
    db = request.getfixturevalue(f"{request.param}_db")
    return {"url": db.url, "schema": db.schema}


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
