"""Fixtures for every test: both databases, a clock to move by hand, and a store behind each of its backends."""

import gc
import logging
import os
import secrets
import shutil
import sqlite3
import ssl
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path

import psycopg
import pytest
from hypothesis import HealthCheck, settings

import turnlog
from tests.support.offline import NO_TELEMETRY
from tests.support.postgres import PostgresServer, find_binaries, has_citus
from tests.support.receiver import Receiver
from tests.support.servers import serving
from turnlog.api.app import create_app
from turnlog.api.settings import Settings
from turnlog.services.engine import open_engine
from turnlog.storage.postgres import citus

POSTGRES = "TURNLOG_TEST_POSTGRES"
NO_POSTGRES = f"PostgreSQL was NOT tested: install its server binaries, or set {POSTGRES} to a libpq URL."
# The folders whose cases on PostgreSQL are part of `make test`. Those of the others run with the slow tests.
QUICK_ON_POSTGRES = ("contract", "commit", "storage")

for name in [name for name in os.environ if name.startswith("TURNLOG_") and not name.startswith("TURNLOG_TEST_")]:
    del os.environ[name]
os.environ.update(NO_TELEMETRY)
if os.environ.get("TURNLOG_TEST_ENCRYPTED"):  # every store of the run, in any process
    os.environ["TURNLOG_ENCRYPTION_KEYS"] = "dHVybmxvZydzIHRlc3RzIHVzZSB0aGlzIG9uZSBrZXk="
# Every HTTP client would parse a bundle of certificates, though all of them speak to loopback. A folder is read lazily.
os.environ.pop("SSL_CERT_FILE", None)
os.environ.setdefault("SSL_CERT_DIR", ssl.get_default_verify_paths().openssl_capath)
settings.register_profile("seeded", derandomize=True, database=None, deadline=None, suppress_health_check=HealthCheck)
settings.load_profile("seeded")


def pytest_configure(config):
    # The first process starts the server, and its workers inherit the address.
    if not os.environ.get(POSTGRES) and find_binaries():
        stack = ExitStack()
        config.add_cleanup(stack.close)
        os.environ[POSTGRES] = stack.enter_context(PostgresServer()).url


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        params = item.callspec.params if hasattr(item, "callspec") else {}
        backend = params.get("any_store", params.get("any_url", params.get("db", "sqlite")))
        if item.get_closest_marker("quick_on_sqlite"):
            is_slow = backend != "sqlite"
        else:
            is_slow = backend == "postgres" and item.path.parent.name not in QUICK_ON_POSTGRES
        if is_slow:
            item.add_marker(pytest.mark.slow)


def pytest_collection_finish():
    gc.freeze()  # or every full collection would walk the modules of all the frameworks


def pytest_terminal_summary(terminalreporter):
    if not os.environ.get(POSTGRES):
        terminalreporter.write_sep("!", NO_POSTGRES, red=True, bold=True)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    return forbid_skip((yield))


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return forbid_skip((yield))


def forbid_skip(report):
    if report.skipped and os.environ.get("TURNLOG_TEST_NO_SKIPS"):
        report.outcome, report.longrepr = "failed", f"No test may skip here: {report.longrepr}"
    return report


class Clock:
    def __init__(self):
        self.now = 1_800_000_000.0

    def __call__(self):
        return self.now

    def advance(self, seconds):
        self.now += seconds


@dataclass
class Db:
    """An empty database of a test's own."""

    url: str
    schema: str | None = None
    template: Path | None = None  # an SQLite file with the tables, which is quicker to copy than to make

    @property
    def is_postgres(self):
        return self.schema is not None

    @property
    def arguments(self):
        return ["--db", self.url, *(["--db-schema", self.schema] if self.schema else [])]

    def connect(self, **options):
        self._copy_template()
        return turnlog.connect(self.url, schema=self.schema, **options)

    def open_engine(self, **options):
        self._copy_template()
        return open_engine(self.url, schema=self.schema, **options)

    def _copy_template(self):
        if self.template and not (path := Path(self.url.removeprefix("sqlite:///"))).exists():
            shutil.copy(self.template, path)
        self.template = None

    def sql(self, statement):
        """Reach past turnlog, to look at its tables or to damage them."""
        if self.is_postgres:
            with psycopg.connect(self.url, options=f"-c search_path={self.schema}") as connection:
                cursor = connection.execute(statement)
                return cursor.fetchall() if cursor.description else []
        with closing(sqlite3.connect(self.url.removeprefix("sqlite:///"), timeout=30)) as connection, connection:
            return connection.execute(statement).fetchall()


@pytest.fixture(autouse=True)
def _own_logging():
    """Undo what a command sets up in this process. Its formatter hides an exception's words from later handlers."""
    yield
    for handler in logging.root.handlers[:]:
        if handler.name == "stderr":
            logging.root.removeHandler(handler)


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import expect, sync_playwright  # .ci/lowest runs without it

    if not (chromium := shutil.which("chromium")):
        pytest.skip("The pages were NOT tested in a browser: put chromium on PATH.")
    quiet = [f"--disable-{name}" for name in ("gpu", "quic", "background-networking", "component-update", "sync")]
    expect.set_options(timeout=60_000)
    flags = [*quiet, "--no-first-run"]
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=chromium, args=flags) as browser:
        yield browser


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture
def clock():
    return Clock()


@pytest.fixture(scope="session")
def sqlite_template(tmp_path_factory):
    path = tmp_path_factory.mktemp("template") / "turnlog.db"
    open_engine(f"sqlite:///{path}").close()
    return path


@pytest.fixture
def sqlite_db(request, tmp_path, sqlite_template):
    makes_its_own = request.path.parent.name in ("migrations", "storage")
    return Db(f"sqlite:///{tmp_path}/turnlog.db", template=None if makes_its_own else sqlite_template)


@pytest.fixture
def postgres_db(monkeypatch):
    if not os.environ.get(POSTGRES):
        pytest.skip(NO_POSTGRES)
    db = Db(os.environ[POSTGRES], f"test_{secrets.token_hex(6)}")
    if has_citus(db.url):  # then each migration ends by distributing its tables
        monkeypatch.setattr(citus, "is_distributed", lambda query, sql: True)
    yield db
    db.sql(f"DROP SCHEMA IF EXISTS {db.schema} CASCADE")


@pytest.fixture(params=["sqlite", "postgres"])
def db(request):
    return request.getfixturevalue(f"{request.param}_db")


@pytest.fixture
def serve(clock):
    """Start a server on a database, on the test's clock and without a reaper. Returns its URL."""
    with ExitStack() as stack:
        yield lambda db, **options: stack.enter_context(
            serving(create_app(Settings(no_reaper=True), db.open_engine(clock=clock, **options)))
        )


@pytest.fixture(params=["sqlite", "postgres", "http"])
def any_store(request, clock):
    """Embedded on each database, and remote."""
    if request.param == "http":
        opened = turnlog.connect(request.getfixturevalue("serve")(request.getfixturevalue("sqlite_db")))
    else:
        opened = request.getfixturevalue(f"{request.param}_db").connect(clock=clock)
    with opened:
        yield opened


@pytest.fixture
def store(any_store):
    return any_store


@pytest.fixture
def chat(store):
    return store.conversation("ticket/42")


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


@pytest.fixture(params=["sqlite", "postgres", "http"])
def any_url(request):
    """Arguments for `connect` and `aconnect`."""
    if request.param == "http":
        return {"url": request.getfixturevalue("serve")(request.getfixturevalue("sqlite_db"))}
    db = request.getfixturevalue(f"{request.param}_db")
    return {"url": db.url, "schema": db.schema}


@pytest.fixture
def sqlite_store(sqlite_db, clock):
    """For tests of which one backend is enough."""
    with sqlite_db.connect(clock=clock) as opened:
        yield opened
