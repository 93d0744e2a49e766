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


@pytest.fixture
def open_page(browser, url):
    contexts = []

    def open_page(**options):
        contexts.append(browser.new_context(base_url=url, **options))
        contexts[-1].set_default_timeout(60_000)
        return contexts[-1].new_page()

    yield open_page
    for context in contexts:
        context.close()
