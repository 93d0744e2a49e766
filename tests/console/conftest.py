import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.console.scenes import Scene, Visitor

QUIET = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]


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


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium")):
        pytest.skip("The console was NOT tested in a browser: put chromium on PATH.")
    expect.set_options(timeout=60_000)
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=chromium, args=QUIET) as browser:
        yield browser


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
