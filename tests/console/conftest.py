import pytest

from tests.console.scenes import Scene, Visitor


@pytest.fixture
def scene(db, clock):
    scene = Scene(db.open_engine(clock=clock))
    yield scene
    scene.store.close()


@pytest.fixture
def url(db, serve, monkeypatch):
    # A server takes the database's word on keys for a second. No test waits for that.
    monkeypatch.setattr("turnlog.services.api_keys.TRUST_SECONDS", 0)
    return serve(db)


@pytest.fixture
def visitor(url):
    visitor = Visitor(url)
    yield visitor
    visitor.http.close()
